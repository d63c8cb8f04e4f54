"""What the tests of other libraries' arrays share."""

import reference
from support import random

import numba_pool as npl

X = random((2, 6, 8, 19))
Y = reference.max_pool(X, reference.windows(X.shape, (3, 2), 2, 1))


def pool(x, **keywords):
    return npl.max_pool(x, (3, 2), 2, 1, **keywords)


@npl.kernel
def double(item, x, y):
    y[item] = 2 * x[item]


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **keywords):
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()
