"""A new windowed operator: the range, or maximum minus minimum, of each window."""

import math

import numpy as np

import numba_pool as npl
from numba_pool.lang import maximum, minimum


@npl.windowed_operator
@npl.kernel
def range_pool(item, x, y, pool):
    window = pool.window(item)
    low, high = math.inf, -math.inf
    for tap in window.taps():
        low = minimum(low, x.read(tap, padding=math.inf))
        high = maximum(high, x.read(tap, padding=-math.inf))
    y[window] = high - low


if __name__ == "__main__":
    images = np.random.default_rng(0).random((2, 64, 64, 24), np.float32)
    expected = np.ptp(images.reshape(2, 32, 2, 32, 2, 24), axis=(2, 4))
    for device in npl.devices():
        ranges = range_pool(npl.to_device(images, device), (2, 2))
        np.testing.assert_array_equal(npl.to_numpy(ranges), expected)
        print(f"{device} agrees with NumPy")
