"""What only torch can run, and what only we can. A string is the reason why torch gets a call."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec

import torch
from torch import Tensor

from .pools import Pool

_FLOATS = torch.float32, torch.bfloat16, torch.float16, torch.float64
_HAS_CUDA = bool(torch.version.cuda and find_spec("numba_cuda"))  # ROCm calls itself CUDA too
MAY_DROP_PADDING = torch.__version__ < "2.14"


def _any_exceeds(numbers: Sequence[int], limits: Sequence[int]) -> bool:
    for n, number in enumerate(numbers):  # noqa: SIM110 - torch 2.9 cannot always compile `any`
        if number > limits[n]:
            return True
    return False


def lacks_kernels_for(x: Tensor) -> str | None:
    if not (x.is_cpu or (x.is_cuda and _HAS_CUDA)):
        return "the device"
    if x.layout is not torch.strided or x.is_nested or x.is_quantized:
        return "the kind of tensor"
    return None


def cannot_take(x: Tensor) -> str | None:
    if x.dtype not in _FLOATS:
        return "the dtype"
    return "empty" if 0 in x.shape else None


def cannot_run(pool: Pool, x: Tensor) -> str | None:
    """For what torch may accept, though our kernels do not."""
    if why := cannot_take(x):
        return why
    if pool.is_adaptive and 0 in pool.windows:
        return "empty"
    if pool.override is not None and pool.override < 1:
        return "the arguments"
    sizes = pool.shape[-pool.rank :]
    may_miss_the_data = _any_exceeds(pool.windows[3::5], sizes)
    return "the arguments" if may_miss_the_data else None


def torch_refuses(pool: Pool, x: Tensor) -> bool:
    """The layers run these all the same. Under `enable()` torch raises, as it would without."""
    if pool.is_adaptive:
        return False
    sizes, window, padding = pool.shape[-pool.rank :], pool.windows[::5], pool.windows[2::5]
    if _any_exceeds([2 * pad for pad in padding], window):
        return True
    is_short = _any_exceeds(window, sizes)
    return pool.name == "avg_pool3d" and (is_short or (x.is_cpu and x.itemsize == 2))


def adds_atomically(pool: Pool, x: Tensor) -> bool:
    """Whether the gradient of torch's pooling operator may differ from run to run."""
    return x.is_cuda and (pool.is_adaptive or pool.rank == 3)


def drops_padding(pool: Pool, x: Tensor) -> bool:
    """Whether torch's gradient is wrong with channels last: PyTorch's issue 188344."""
    is_padded_mean = pool.kind == "avg" and not pool.is_adaptive and max(pool.windows[2::5]) > 0
    return MAY_DROP_PADDING and x.is_cuda and pool.rank < 3 and is_padded_mean


def may_be_channels_last(images: Tensor) -> bool:
    """A quick test, which is never wrongly false."""
    strides = images.stride()
    return len(strides) == 4 and strides[1] <= strides[3]
