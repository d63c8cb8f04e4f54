"""Every built-in kernel, traced for any device, without running it."""

import importlib
import math
import pkgutil
from functools import partial

import example_kernels
import numpy as np

import numba_pool as npl
from numba_pool import elementwise, kernels
from numba_pool import kernel_api as kapi
from numba_pool.backends.base import Array, dense_strides
from numba_pool.backends.settings import settings
from numba_pool.kernels.tuned.max_pool import max_pool_grad_of_planes
from numba_pool.lang.compiling import trace_kernel
from numba_pool.lang.machine import TunedKernel
from numba_pool.lang.meaning.snapshots import Snapshot
from numba_pool.lang.programs import Program
from numba_pool.ops import unpool
from numba_pool.ops.max_pool import MaxPool
from numba_pool.ops.max_pool_grad import MaxPoolGradFromWinners
from numba_pool.ops.windows import Regular
from numba_pool.runtime import copying
from numba_pool.runtime.calls import run
from numba_pool.runtime.launching import UserLaunch
from numba_pool.runtime.planner import Planner
from numba_pool.runtime.plans import Plan

X, Y = npl.ArraySpec((2, 8, 16, 64, 64)), npl.ArraySpec((2, 4, 8, 32, 64))
BYTES, WINDOW = npl.ArraySpec((32, 64, 128), "u1"), ((3, 3, 3), 2, 1)
LINES, WIDE = npl.ArraySpec((2, 999, 64)), ((41,), 1, 20)
TABLE = np.arange(3, dtype="f4")
STEPS = [elementwise.scale(0.1), elementwise.apply(lambda v: np.tanh(v) * 0.3), elementwise.relu()]


@npl.windowed_operator
@npl.kernel
def count_positive(item, x, y, pool):
    window = pool.window(item)
    y[window] = sum(x[tap] > 0 for tap in window.taps())


def as_for_torch(kind, *options, layout="channels_last", window=WINDOW, **keywords):
    """An operator that has no public function."""
    operator = kind(Regular(layout, *window, 1, False), *options, **keywords)
    return lambda *arrays: run(operator, dict(zip("ab", arrays, strict=False)))


CALLS = [
    partial(as_for_torch(MaxPool, True, last_nan=True), X),
    partial(as_for_torch(MaxPool, True, window=WIDE, last_nan=True), LINES),
    partial(as_for_torch(MaxPoolGradFromWinners, X.shape, True), Y, npl.ArraySpec(Y.shape, "i8")),
    partial(
        as_for_torch(MaxPoolGradFromWinners, X.shape, True, layout="channels_first"),
        *(npl.ArraySpec((2, 8, 8, 32, 32), dtype) for dtype in ("f4", "i8")),
    ),
    partial(count_positive, X, *WINDOW),
    partial(npl.max_pool, X, *WINDOW, then=STEPS),
    partial(npl.max_pool, X, *WINDOW, return_indices=True, layout="channels_first"),
    partial(npl.max_pool_grad, X, Y, *WINDOW),
    partial(npl.max_pool_grad_grad, X, X, *WINDOW),
    partial(npl.avg_pool, npl.ArraySpec(X.shape, "f2"), *WINDOW),
    partial(npl.avg_pool, X, 3 * [3], 1, 1, layout="channels_first"),
    partial(npl.avg_pool_grad, X.shape, Y, *WINDOW),
    partial(npl.avg_pool_grad, X.shape, X, 3 * [3], 1, 1),
    partial(npl.adaptive_avg_pool_grad, X.shape, npl.ArraySpec((2, 1, 1, 1, 64))),
    partial(npl.adaptive_avg_pool_grad, (99, 999, 1), npl.ArraySpec((99, 1, 1))),
    partial(npl.global_l2_pool, X),
    partial(npl.lp_pool_grad, X, Y, 2.5, 3 * [2]),
    partial(npl.max_unpool, Y, npl.ArraySpec(Y.shape, "i8"), X.shape, then=elementwise.relu()),
    partial(npl.local_response_norm, X, 5, beta=0.6),
    partial(npl.local_response_norm_grad, X, X, 5),
    partial(npl.space_to_batch, X, (2, 2), 1),
    partial(npl.batch_to_space, X, (2,)),
    partial(npl.to_sliced, npl.ArraySpec(X.shape[1:])),
    partial(npl.downsample, X, 2, "nanmean"),
    partial(npl.pyramid, BYTES, 2, 2),
    partial(npl.downsample, BYTES, 2, "min"),
    partial(npl.downsample, BYTES, 2, "mode"),
    partial(npl.downsample, BYTES, 4, "mode", nodata=0, dtype="u2"),
    partial(npl.downsample, BYTES, 2, "max", nodata=0),
    partial(npl.downsample, npl.ArraySpec((99, 99), "i8"), 2, nodata=-1),
    partial(npl.avg_pool, LINES, *WIDE),
    partial(npl.max_pool_grad, LINES, LINES, *WIDE),
    partial(npl.max_pool_grad_grad, LINES, LINES, *WIDE),
    partial(npl.avg_pool_grad, LINES.shape, LINES, *WIDE),
    partial(npl.lp_pool_grad, LINES, LINES, 2.5, *WIDE),
    partial(npl.ndimage.uniform_filter1d, npl.ArraySpec((99, 99), "i8"), 5),
    partial(
        npl.ndimage.minimum_filter, npl.ArraySpec((9, 1)), None, [[1], [0], [1]], mode="constant"
    ),
]


def every_kernel():
    modules = [
        importlib.import_module(m.name)
        for m in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}.")
    ]
    return {
        thing
        for module in modules
        for thing in vars(module).values()
        if isinstance(thing, TunedKernel)
    }


def _dense(spec, device):
    array = Array()
    array.shape, array.dtype, array.address, array.device = spec.shape, spec.dtype, 0, device
    array.strides = dense_strides(spec.shape, spec.dtype.itemsize, None)
    return array


def planned(device, monkeypatch, operator, *arguments, bind=lambda planner: None, **keywords):
    """A call's plan, of which nothing is compiled."""
    monkeypatch.setattr(Planner, "bind", bind)
    prepared = npl.prepare(operator, *arguments, **keywords)
    given = [_dense(spec, device) for spec in prepared._specs.values()]
    return Plan(prepared.operation, prepared.steps, given, ())


def traced(device, monkeypatch, calls=None):
    """Each launch's kernel and module."""

    def bind(planner):
        found.extend(request.signature for request in planner.requests)

    found = []
    for call in calls or CALLS:
        planned(device, monkeypatch, call.func, *call.args, bind=bind, **call.keywords)
    if calls is None:
        copying._launches.__wrapped__(device, (4, 5), 4, (1, 4), (5, 1), True)
        copying._launches.__wrapped__(device, (256, 256), 4, (1, 256), (256, 1), True)
        unpool._range_launches.__wrapped__(device, npl.ArraySpec((9,), "i8"), 9)
        wanted = every_kernel() - ({max_pool_grad_of_planes} if device.profile.has_warps else set())
        assert settings.lanes == 1 or {signature.kernel for signature in found} == wanted
    return [
        (signature.kernel, trace_kernel(signature).module) for signature in dict.fromkeys(found)
    ]


@npl.kernel
def of_every_kind(item, x, whole, shared):
    """What the examples leave out."""
    i, group = item.get_global_id(0), item.get_group()
    assert x[i] >= 0, f"{x[i]} is negative"
    print(i, x[i])
    shared[i % 4] = math.erf(x[i]) + math.tanh(x[i]) ** x[i] % 3 + TABLE[whole[i]]
    x[i] = kapi.inclusive_scan_over_group(group, shared[0], "max")
    kapi.atomic_fence(kapi.MemoryOrder.ACQ_REL, kapi.MemoryScope.DEVICE)
    kapi.AtomicRef(x, 0).fetch_min(x[i])
    kapi.AtomicRef(whole, 0).compare_exchange(whole[1:], i // whole[i])


def of_users(target, monkeypatch):
    """The modules of the example kernels, as their launches on the CPU would be on a target."""

    def bind(launch, *others):
        snapshot = Snapshot([launch.kernel.function, *launch.functions])
        for sizes in launch.sizes(), None:
            signature = Program(snapshot, True, None, sizes).signature(target, launch)
            found[launch.kernel.function.__name__, sizes is None] = trace_kernel(signature).module
        return on_the_cpu(launch, *others)

    found, on_the_cpu, x = {}, UserLaunch.bind, np.ones(4, "f4")
    monkeypatch.setattr(UserLaunch, "bind", bind)
    for check in example_kernels.CHECKS:
        example_kernels.run(check, np.asarray, np.asarray)
    items, shared = npl.NdRange((4,), (4,)), kapi.LocalAccessor(4, "f4")
    npl.call_kernel(npl.kernel(of_every_kind.function), items, x, np.ones(4, "i4"), shared)
    npl.parallel_reduce(npl.kernel(lambda i, x: x[i]), 4, x)
    return list(found.items())
