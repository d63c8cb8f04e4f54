"""Each kernel compiles for NVIDIA GPUs. No GPU is needed."""

import re
from functools import partial

import kernel_zoo
import pytest

import numba_pool as npl
from numba_pool.backends.cuda import compiler


class Hopper(npl.Device):
    backend, name, identity, is_gpu, vector_bytes = "cuda", "sm_90", "sm_90", True, 16
    target = compiler.target_for((9, 0))


@pytest.mark.parametrize("lanes", [None, 1])
def test_every_kernel_compiles(monkeypatch, lanes):
    with npl.options(lanes=lanes):
        modules = kernel_zoo.traced(Hopper(), monkeypatch)
    for kernel, module in modules:
        ptx = compiler.library(module).get_asm_str(cc=(9, 0))
        assert ".entry kernel" in ptx and "atom." not in ptx, kernel


def test_users_kernels_compile(monkeypatch):
    for name, module in kernel_zoo.of_users(Hopper.target, monkeypatch):
        assert compiler.to_cubin(module, (9, 0)), name


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_accesses_take_16_bytes(monkeypatch, layout, dtype):
    x = npl.ArraySpec((2, 16, 16, 64, 64), dtype)
    ((_, module),) = kernel_zoo.traced(
        Hopper(), monkeypatch, [partial(npl.max_pool3d, x, 2, layout=layout)]
    )
    accesses = re.findall(
        rf"{'ld' if layout == 'channels_first' else '(?:ld|st)'}\.global\S*",
        compiler.library(module).get_asm_str(cc=(9, 0)),
    )
    assert accesses and all(
        re.search(r"\.v4\.[bfu]32|\.v2\.[bfu]64", access) for access in accesses
    )
