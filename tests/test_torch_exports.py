"""What leaves the process, or is rewritten, is the same as for the plain model."""

import contextlib
import copy
import io
import subprocess
import sys

import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.testing import assert_close

import numba_pool.torch as ours

pytestmark = [pytest.mark.only_on("cpu"), pytest.mark.usefixtures("ours_at_any_size")]

X = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def plain():
    torch.manual_seed(0)
    layers = nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.Conv2d(8, 4, 1), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), *layers).eval()


@pytest.fixture(params=["enable", "convert"])
def both(request):
    """Gives `use(model)` for our model, and then for the plain one."""
    is_converted = request.param == "convert"

    def results(use):
        with contextlib.nullcontext() if is_converted else ours.enable():
            found = use(ours.convert(plain()) if is_converted else plain())
        return found, use(plain())

    return results


def test_symbolic_trace(both):
    assert_close(*both(lambda model: torch.fx.symbolic_trace(model)(X)))


def test_eager_int8(both):
    def quantized(model):
        wrapped = quantization.QuantWrapper(model).eval()
        wrapped.qconfig = quantization.get_default_qconfig()
        quantization.prepare(wrapped, inplace=True)(X)
        return quantization.convert(wrapped)(X)

    assert_close(*both(quantized))


def test_fx_int8(both):
    def quantized(model):
        prepared = quantize_fx.prepare_fx(model, quantization.get_default_qconfig_mapping(), (X,))
        prepared(X)
        converted = quantize_fx.convert_fx(prepared)
        return converted(X), converted.code.count("quantize")

    assert_close(*both(quantized))


def test_onnx(both):
    def exported(model):
        torch.onnx.export(model, (X,), file := io.BytesIO(), input_names=["x"], dynamo=False)
        return ReferenceEvaluator(onnx.load_from_string(file.getvalue())).run(
            None, {"x": X.numpy()}
        )

    assert_close(*both(exported))


@pytest.mark.parametrize("strict", [False, True])
def test_exported_graphs_hold_the_same_operators(both, strict):
    def operators(model):
        model = nn.Sequential(model, copy.copy(model[1]))
        nodes = torch.export.export(model, (X,), strict=strict).graph.nodes
        return [str(node.target) for node in nodes]

    found, expected = both(operators)
    assert found == expected


def test_saved_programs_load_without_the_package(tmp_path):
    model = ours.convert(plain().append(nn.LocalResponseNorm(3)))
    with ours.enable():
        torch.export.save(torch.export.export(model, (X,)), tmp_path / "model.pt2")
        torch.jit.save(torch.jit.trace(model, X), tmp_path / "model.pt")
    torch.save((X, model(X)), tmp_path / "data.pt")
    program = """
import sys, torch
x, y = torch.load("data.pt")
for model in torch.export.load("model.pt2").module(), torch.jit.load("model.pt"):
    torch.testing.assert_close(model(x), y)
assert "numba_pool" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("strict", [False, True])
def test_padding_that_torch_refuses_is_exported_as_our_operator(strict):
    wide = ours.MaxPool2d(3, 1, 2)
    assert_close(torch.export.export(wide, (X,), strict=strict).module()(X), wide(X))
