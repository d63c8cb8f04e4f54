"""The rows of a benchmark, and numba_pool's call for each."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numba_pool as npl


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    shape: tuple  # as the array lies in memory
    dtype: str = "float32"
    window: tuple = ()
    stride: tuple = ()
    pad: tuple = ()
    size: int = 0
    block: tuple = ()
    paddings: tuple = ()
    train: bool = False  # forward plus gradient
    first: bool = False  # channels first or, for a volume, Fortran order

    @property
    def label(self):
        layouts = ("C", "Fortran") if self.op == "downsample" else ("last", "first")
        return f"{self.name}{' train' * self.train}, {layouts[self.first]}" + ", f16" * (
            self.dtype == "float16"
        )

    @property
    def layout(self):
        return "channels_first" if self.first else "channels_last"


def load(path, scale=1, floats=("float32",)):
    """Each workload in both layouts, forward and then training, with its first axis scaled."""
    for entry in json.loads(Path(path).read_text()):
        batch, *rest = entry["shape"]
        last = Row(**entry | {"shape": (batch * scale, *rest)})
        first = replace(last, first=True, shape=(batch * scale, rest[-1], *rest[:-1]))
        if last.op == "downsample":
            first = replace(first, shape=last.shape[::-1])
        for dtype in [entry["dtype"]] if "dtype" in entry else floats:
            for train in sorted({False, last.train}):
                yield from (replace(row, train=train, dtype=dtype) for row in (last, first))


def transposed(x):
    if hasattr(x, "usm_type"):
        return x.__array_namespace__().permute_dims(x, (2, 1, 0))
    return x.permute(2, 1, 0) if hasattr(x, "permute") else x.T


def _through_autograd(row, x, grad):
    """Tensors train through numba_pool.torch, as they do through the peers' own autograd."""
    import torch

    import numba_pool.torch

    pool = getattr(numba_pool.torch, f"{row.op}_pool{len(row.window)}d")
    if not row.first:
        x, grad = x.movedim(-1, 1), grad.movedim(-1, 1)

    def call():
        (dx,) = torch.autograd.grad(pool(x, row.window, row.stride, row.pad), x, grad)
        return dx if row.first else dx.movedim(1, -1)

    return call


def ours(row, x, grad=None):
    """The public call, with default settings. It returns the result, or else the gradient."""
    if row.op == "downsample":
        volume = transposed(x) if row.first else x
        return lambda: npl.downsample(volume, row.window)
    if row.op == "lrn":
        return lambda: npl.local_response_norm(x, row.size, layout=row.layout)
    if row.op == "space_to_batch":
        return lambda: npl.space_to_batch(x, row.block, row.paddings, layout=row.layout)
    if grad is not None and hasattr(x, "requires_grad"):
        return _through_autograd(row, x.detach().requires_grad_(), grad)
    forward, backward, primal, keywords = {
        "max": (npl.max_pool, npl.max_pool_grad, x, {}),
        "avg": (npl.avg_pool, npl.avg_pool_grad, row.shape, {"count_include_pad": True}),
    }[row.op]

    def call():
        y = forward(x, row.window, row.stride, row.pad, layout=row.layout, **keywords)
        if grad is None:
            return y
        return backward(
            primal, grad, row.window, row.stride, row.pad, layout=row.layout, **keywords
        )

    return call
