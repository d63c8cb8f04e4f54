"""Intel's GPU compiler builds every kernel. It needs no GPU."""

import os
import re
import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import kernel_zoo
import pytest
from test_sycl import without_float64

import numba_pool as npl
from numba_pool import elementwise
from numba_pool.backends.sycl import compiler, spirv

pytestmark = [
    pytest.mark.only_on("sycl"),
    pytest.mark.skipif(
        not (shutil.which("ocloc") or "CI" in os.environ),
        reason="ocloc, from the intel-opencl-icd package, is not installed",
    ),
]
GPU = SimpleNamespace(backend=SimpleNamespace(name="opencl"), is_gpu=True, vendor="Intel(R)")
MOST_SPILLS = 64  # as the compiler counts them
MANY_STEPS = [elementwise.add(npl.ArraySpec(kernel_zoo.Y.shape))] * 64


def spills_of(folder, binary, gpu):
    (folder / f"{gpu}.spv").write_bytes(binary)
    command = ["ocloc", "compile", "-spirv_input", "-file", f"{gpu}.spv", "-device", gpu]
    command += ["-options", spirv.build_options(GPU), "-output", gpu]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "Build succeeded" in done.stdout, done.stdout + done.stderr
    return sum(map(int, re.findall(r"spilled around (\d+)", done.stdout + done.stderr)))


@pytest.mark.parametrize("kind", ["tuned", "plain", "users'", "64 steps"])
def test_every_kernel_builds(device, monkeypatch, tmp_path, kind):
    without_float64(device, monkeypatch)
    if kind == "users'":
        modules = kernel_zoo.of_users(device.target, monkeypatch)
    elif kind == "64 steps":
        call = partial(npl.max_pool3d, kernel_zoo.X, 2, then=MANY_STEPS)
        modules = kernel_zoo.traced(device, monkeypatch, [call])
    else:
        with npl.options(lanes=1 if kind == "plain" else None):
            modules = kernel_zoo.traced(device, monkeypatch)
    for kernel, module in modules:
        _, binary = compiler.compiler.to_spirv(str(module), device.queue.sycl_device.filter_string)
        subprocess.run(["spirv-val", "-"], input=binary, check=True)
        spills = [spills_of(tmp_path, binary, gpu) for gpu in ("tgllp", "acm-g10", "pvc")]
        assert kind == "64 steps" or max(spills) <= MOST_SPILLS, (kernel, spills)
