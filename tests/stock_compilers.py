"""The plain pooling kernels behind thin wrappers, compiled by Numba and by numba-dpex.

numba-dpex needs its libraries on the path, so this file also serves as a process of its own.
"""

import functools
import pickle
import sys
from collections import namedtuple
from dataclasses import fields

import numba
import numpy as np

import numba_pool as npl
from numba_pool.kernels import pool3d

NAMES = [field.name for field in fields(npl.Pool3DParams)][:19]
Params = namedtuple("Params", NAMES)


def numbers_of(params):
    """numba-dpex takes no dataclass or tuple as an argument."""
    plain = (getattr(params, name) for name in NAMES[:17])
    return np.array([*plain, *params.pad_after, *params.dilation])


@numba.extending.register_jitable
def params_of(n):
    return Params(
        n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], n[10], n[11], n[12], n[13],
        n[14], n[15], n[16], (n[17], n[18], n[19]), (n[20], n[21], n[22]),
    )  # fmt: skip


@functools.cache
def wrapped(name):
    """All five kernels with the same parameters. `c` is the result."""
    kernel = getattr(pool3d, name)

    def of_maximum(i, a, b, c, numbers, include_pad, divisor):
        kernel(i, a, c, params_of(numbers))

    def of_gradient(i, a, b, c, numbers, include_pad, divisor):
        kernel(i, a, b, c, params_of(numbers))

    def of_mean(i, a, b, c, numbers, include_pad, divisor):
        kernel(i, a, c, params_of(numbers), include_pad, divisor)

    chosen = of_mean if "avg" in name else of_gradient if "grad" in name else of_maximum
    return numba.extending.register_jitable(chosen)


@functools.cache
def with_numba(name):
    kernel = wrapped(name)

    @numba.njit(parallel=True)
    def launch(a, b, c, numbers, include_pad, divisor):
        for i in numba.prange(c.size):
            kernel(np.int64(i), a, b, c, numbers, include_pad, divisor)
        return c

    return launch


@functools.cache
def with_dpex(name):
    import dpctl.tensor
    import numba_dpex

    kernel = wrapped(name)

    @numba_dpex.kernel
    def entry(item, a, b, c, numbers, include_pad, divisor):
        kernel(item.get_id(0), a, b, c, numbers, include_pad, divisor)

    def launch(*arguments):
        a, b, c, numbers = map(dpctl.tensor.asarray, arguments[:4])
        numba_dpex.call_kernel(entry, numba_dpex.Range(c.size), a, b, c, numbers, *arguments[4:])
        return dpctl.tensor.asnumpy(c)

    return launch


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(with_dpex(name)(*arguments), sys.stdout.buffer)
        sys.stdout.flush()
