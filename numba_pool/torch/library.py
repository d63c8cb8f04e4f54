"""The operators that are registered with `torch.library`. Their derivatives are in derivatives.py.

Each function says which work its arguments call for. pools.py describes `windows`.
"""

from collections.abc import Sequence

from torch import Tensor

from ..ops.lrn import Lrn, LrnGrad
from ..runtime.operation import Operator
from . import results
from .launching import Work
from .pools import LAYOUT, Pool
from .registering import operator

Windows = Sequence[int]

_COUNTING = "bool include_pad, SymInt? override"
_RESPONSE = "SymInt size, float alpha, float beta, float k"


@operator("(Tensor x, SymInt[] windows, str extra) -> (Tensor, Tensor)", results.maxima)
def max_pool(x: Tensor, windows: Windows, extra: str) -> Work:
    return Pool("max", x.shape, windows).forward(0, extra)


@operator("(Tensor x, Tensor grad, Tensor winners, SymInt[] windows) -> Tensor", results.max_grad)
def max_pool_grad(x: Tensor, grad: Tensor, winners: Tensor, windows: Windows) -> Work:
    return Pool("max", x.shape, windows).max_backward(1, 2)


@operator("(Tensor x, SymInt[] windows, Tensor grad_grad) -> Tensor", results.pooled)
def max_pool_grad_grad(x: Tensor, windows: Windows, grad_grad: Tensor) -> Work:
    return Pool("max", x.shape, windows).at_maxima(0, 2)


@operator(f"(Tensor x, SymInt[] windows, {_COUNTING}) -> Tensor", results.means)
def avg_pool(x: Tensor, windows: Windows, include_pad: bool, override: int | None) -> Work:
    return Pool("avg", x.shape, windows, include_pad, override).forward(0)


@operator(
    f"(Tensor grad, SymInt[] shape, bool channels_last, SymInt[] windows, {_COUNTING}) -> Tensor",
    results.mean_grad,
)
def avg_pool_grad(
    grad: Tensor,
    shape: Sequence[int],
    channels_last: bool,
    windows: Windows,
    include_pad: bool,
    override: int | None,
) -> Work:
    """`shape` is the input's without the first axis, which `vmap` may lengthen."""
    return Pool("avg", (len(grad), *shape), windows, include_pad, override).mean_backward(0)


def _lrn(kind: type[Lrn | LrnGrad], size: int, alpha: float, beta: float, k: float) -> Operator:
    reach = size // 2, (size - 1) // 2
    return kind(size, alpha, beta, k, mode="cross_map", scaled=True, reach=reach, layout=LAYOUT)


@operator(f"(Tensor x, {_RESPONSE}) -> Tensor", results.normalized)
def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Work:
    return Work("local_response_norm", _lrn(Lrn, size, alpha, beta, k), {"input": 0})


@operator(f"(Tensor x, Tensor grad, {_RESPONSE}) -> Tensor", results.normalized)
def local_response_norm_grad(
    x: Tensor, grad: Tensor, size: int, alpha: float, beta: float, k: float
) -> Work:
    gradient = _lrn(LrnGrad, size, alpha, beta, k)
    return Work("local_response_norm_backward", gradient, {"input": 0, "grad": 1})
