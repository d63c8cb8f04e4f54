"""Chooses the back ends, and makes the common suite run on each."""

import os
from dataclasses import replace
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, Phase, settings
from support import VARIANTS, Runner

import numba_pool as npl
from numba_pool.backends import profiles
from numba_pool.runtime.calls import forget_plans
from numba_pool.schedule import passes

settings.register_profile(
    "seeded",
    derandomize="NUMBA_POOL_TEST_DEPTH" not in os.environ,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would compile a kernel for each step
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_NEEDS = {
    "test_torch.py": "torch",
    "test_torch_choices.py": "torch",
    "test_torch_enable.py": "torch",
    "test_torch_exports.py": "torch",
    "test_torch_tensors.py": "torch",
    "test_torch_transforms.py": "torch",
    "test_dask.py": "distributed",
    "test_lazy_pyramids.py": "xarray",
    "test_ptx.py": "numba_cuda",
    "test_jax.py": "jax",
    "test_dpex.py": "numba_dpex",
    "test_arrays_on_disk.py": "distributed",
}
collect_ignore = [file for file, package in _NEEDS.items() if not find_spec(package)]


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        help="such as cpu,sycl. A named one that is missing fails. Default: all that are found",
    )
    parser.addoption("--huge", action="store_true", help="also run arrays past 2**31 elements")


def chosen_backends(config):
    found = dict.fromkeys(device.backend for device in npl.devices())
    return (config.getoption("backends") or ",".join(found)).split(",")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        backends = [b for b in chosen_backends(metafunc.config) if not only or b in only.args]
        metafunc.parametrize("backend", backends)


def pytest_collection_modifyitems(config, items):
    """A test that does not apply is left out, so that no skip can hide a missing device."""

    def applies(item):
        only = item.get_closest_marker("only_on")
        if only and not set(only.args) & set(chosen_backends(config)):
            return False
        if item.get_closest_marker("posix") and os.name != "posix":
            return False
        return config.getoption("huge") or not item.get_closest_marker("huge")

    items[:] = filter(applies, items)


@pytest.fixture
def device(backend):
    found = npl.Queue(backend).device
    assert found.backend == backend and found.compiler is not None
    return found


@pytest.fixture
def run(device):
    """Runs an operator on the device with default settings."""
    return Runner(device)


@pytest.fixture
def run_tuned(device):
    """Runs the kernels that large arrays get."""
    return Runner(device, "tuned")


@pytest.fixture(params=VARIANTS)
def run_each(device, request):
    """Runs the plain, the generic and the tuned kernels in turn."""
    return Runner(device, request.param)


@pytest.fixture(params=["CPU", "GPU"])
def run_cramped(run_tuned, monkeypatch, request):
    """Every window is wide and all memory is short, so small arrays take many boxes and tiles.

    With a GPU's numbers, SYCL's CPU device runs teams with real barriers.
    """
    device = run_tuned.device
    profile = device.profile if device.is_gpu else getattr(profiles, request.param)
    short = {"tile_bytes": 16 << 10, "tile_teams": (4, 16) if profile.has_warps else (1,)}
    if device.is_gpu and request.param == "GPU":
        short = {}
    wide = {"wide_sides": (0.01,) * 3, "search_reads": 0, "row_reads": (0, 0)}
    profile = replace(profile, box_bytes=1 << 12, **wide, **short)
    monkeypatch.setattr(type(device), "profile", profile)
    monkeypatch.setattr(passes, "_MOST_BYTES", 1 << 14)
    forget_plans()
    yield run_tuned
    forget_plans()


@pytest.fixture
def ours_at_any_size(monkeypatch):
    """No call goes to torch for being quicker there, so small tensors test our kernels."""
    for rule in "forward", "backward", "training", "is_tiny":
        monkeypatch.setattr(f"numba_pool.torch.speed.{rule}", lambda *call: None)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture
def torch_afresh():
    import torch

    import numba_pool.torch as ours

    ours.report(reset=True)
    yield
    ours.disable()
    torch.use_deterministic_algorithms(False)
