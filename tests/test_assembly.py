"""The CPU's machine code."""

import platform
import re
from functools import partial

import kernel_zoo
import pytest
from support import ROOT, python

import numba_pool as npl

pytestmark = pytest.mark.only_on(*["cpu"] * (platform.machine() == "x86_64"))


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        *(((2, 9, 20, 40, c), "channels_last") for c in (1, 3, 19, 64)),
        ((2, 19, 9, 20, 40), "channels_first"),
    ],
)
def test_pooling_uses_the_widest_vectors(device, monkeypatch, shape, layout):
    register = {64: "zmm", 32: "ymm", 16: "xmm"}[device.vector_bytes]
    x = npl.ArraySpec((4, *shape[1:]))
    for operator, instruction in (npl.max_pool3d, "pmaxsd"), (npl.avg_pool3d, "addps"):
        ((_, module),) = kernel_zoo.traced(
            device, monkeypatch, [partial(operator, x, 3, 2, 1, layout=layout)]
        )
        assert re.search(rf"{instruction}\s.*{register}", device.library(module).get_asm_str())


@pytest.mark.parametrize("beta", [0.75, 0.6])
def test_no_exponent_calls_pow(device, monkeypatch, beta):
    ((_, module),) = kernel_zoo.traced(
        device, monkeypatch, [partial(npl.local_response_norm, kernel_zoo.X, 5, beta=beta)]
    )
    assembly = device.library(module).get_asm_str()
    assert "mulps" in assembly and not re.search(r"\b(pow|exp2?|log2?)f?\b", assembly)


def test_results_with_avx2_alone():
    features = "+avx2,+avx,+fma,+f16c,+bmi2,+sse4.2"
    code = """
        import sys, pytest, numba_pool as npl
        assert npl.devices()[0].vector_bytes == 32
        sys.exit(pytest.main(["-q", "--backends=cpu", "-k", sys.argv[1], *sys.argv[2:]]))
    """
    chosen = "(each_tuned_variant and (check_max or check_avg) and not grad) or ragged or each_mode"
    files = [f"tests/test_{name}.py" for name in ("pooling", "volumes", "lrn")]
    assert " passed" in python(
        code, chosen, *files, cwd=ROOT, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features
    )
