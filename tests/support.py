"""Running operators on a device, with traps for stray accesses, and comparing their results."""

import ctypes
import itertools
import mmap
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import ml_dtypes
import numpy as np
from hypothesis import settings

import numba_pool as npl

ROOT = Path(__file__).parent.parent
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
VARIANTS = {"plain": {"lanes": 1}, "generic": {"specialize": False}, "tuned": {"specialize": True}}
LAYOUTS = ["channels_last", "channels_first"]
POISON, GUARD = 0xA5, 256

_turns = itertools.count()


def examples(count):
    """NUMBA_POOL_TEST_DEPTH=10 draws ten times as many, and new ones on every run."""
    return settings(max_examples=count * int(os.environ.get("NUMBA_POOL_TEST_DEPTH", 1)))


def is_float(dtype):
    return np.dtype(dtype).kind == "f" or dtype == BFLOAT16


def random(shape, dtype="f4", seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if is_float(dtype):
        return rng.standard_normal(shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def awkward(shape, dtype="f4", seed=0):
    """Full of ties, with some NaNs and infinities."""
    if not is_float(dtype):
        return random(shape, dtype, seed)
    values = [-np.inf, -2, -1, 0, 1.5, 3, np.inf, np.nan, -np.nan]
    odds = [0.3, 0.2, 0.2, 0.1, 0.1, 0.07, 0.01, 0.01, 0.01]
    return np.random.default_rng(seed).choice(values, shape, p=odds).astype(dtype)


def fenced(array):
    """A copy that touches a protected page, at its end or its start by turns."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, mmap.PAGESIZE + size):
        address = ctypes.c_void_p(memory.ctypes.data + page)
        if sys.platform == "win32":
            before, no_access = ctypes.byref(ctypes.c_ulong()), 1
            assert ctypes.windll.kernel32.VirtualProtect(address, mmap.PAGESIZE, no_access, before)
        else:
            assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes) * (next(_turns) % 3 > 0)
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


def reshaped(array, shape):
    if hasattr(array, "reshape"):
        return array.reshape(shape)
    return array.__array_namespace__().reshape(array, shape)


def permuted(array, axes):
    if hasattr(array, "gpu_data"):  # Numba transposes only matrices
        shape, strides = ([numbers[a] for a in axes] for numbers in (array.shape, array.strides))
        return type(array)(shape, strides, array.dtype, gpu_data=array.gpu_data)
    if hasattr(array, "transpose"):
        return array.transpose(axes)
    return array.__array_namespace__().permute_dims(array, axes)


class Shape(tuple):
    """An argument that follows the layout, as arrays do."""


@dataclass(frozen=True)
class Runner:
    """Takes and returns channels-last NumPy arrays, whatever the device and the layout."""

    device: npl.Device
    variant: str | None = None
    layout: str | None = None

    def using(self, layout):
        return replace(self, layout=layout)

    def dtype(self, wanted):
        """USM arrays have no bfloat16, so float16 takes its turn there."""
        return np.dtype("f2" if self.device.backend == "sycl" and wanted == BFLOAT16 else wanted)

    def put(self, thing):
        is_first = self.layout == "channels_first"
        if isinstance(thing, Shape):
            return (thing[0], thing[-1], *thing[1:-1]) if is_first else thing
        if not isinstance(thing, np.ndarray):
            return thing
        array = np.moveaxis(thing, -1, 1) if is_first and thing.ndim > 1 else thing
        return fenced(array) if self.device.backend == "cpu" else npl.to_device(array, self.device)

    def get(self, result):
        if isinstance(result, (tuple, list)):
            return [self.get(part) for part in result]
        assert npl.Queue.of(result).device is self.device
        array = npl.to_numpy(result)
        return np.moveaxis(array, 1, -1) if self.layout == "channels_first" else array

    def options(self):
        return npl.options(**VARIANTS.get(self.variant, {}))

    def __call__(self, operator, *arguments, **keywords):
        arguments = [self.put(argument) for argument in arguments]
        keywords |= {"layout": self.layout} if self.layout else {}
        with self.options():
            result = operator(*arguments, **keywords)
            if not isinstance(result, (tuple, list)) and 0 not in result.shape:
                again = self._into_poison(
                    lambda out: operator(*arguments, **keywords, out=out), result
                )
                assert again.tobytes() == npl.to_numpy(result).tobytes()
        return self.get(result)

    def _into_poison(self, write, like):
        """Every element must be written, with the same bits each time, and nothing around them."""
        margin = 0 if self.device.backend == "cpu" else GUARD
        size = int(np.prod(like.shape))
        poison = np.full((size + 2 * margin) * like.dtype.itemsize, POISON, np.uint8)
        memory = replace(self, layout=None).put(poison.view(like.dtype))
        write(reshaped(memory[margin : margin + size], like.shape))
        after = npl.to_numpy(memory)
        assert set(after[:margin].tobytes() + after[margin + size :].tobytes()) <= {POISON}
        return after[margin : margin + size]


def assert_equal(actual, expected):
    assert actual.dtype == expected.dtype and actual.shape == expected.shape
    if is_float(actual.dtype):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected, magnitude=None):
    """Within 1e-5 of the magnitude in float32, and one rounding more in the 16-bit formats."""
    assert actual.shape == expected.shape
    info, finite = ml_dtypes.finfo(actual.dtype), np.isfinite(expected)
    if magnitude is None:
        magnitude = abs(expected[finite]).max(initial=0)
    allowed = (1e-13 if info.bits == 64 else 1e-5) * magnitude + float(info.smallest_subnormal)
    allowed = allowed + float(info.eps) / 2 * abs(expected) * (info.bits == 16)
    actual = actual.astype(np.float64)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_less(abs(actual[finite] - expected[finite]), allowed[finite] * 1.001)


def python(code, *arguments, cwd=None, **environment):
    """Run a script in a new process, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def of_every_size(shape, dtype, seed=0):
    """Numbers from a dtype's whole range. Some neighbours are alike, and some are far apart."""
    rng, info = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    ends = info.minexp - info.nmant, info.maxexp - 1
    alike = np.linspace(*ends, shape[0]).reshape(-1, *[1] * (len(shape) - 1)) + rng.random(shape)
    exponents = np.where(rng.random(shape) < 0.1, rng.uniform(*ends, shape), alike.clip(*ends))
    return (rng.choice([-1, 1], shape) * 2.0**exponents).astype(dtype)


def assert_close_where_it_fits(actual, expected, magnitude):
    """A result that is too large for its dtype must be infinite."""
    info = ml_dtypes.finfo(actual.dtype)
    fits, overflows = magnitude < float(info.max), abs(expected) / 1.01 > float(info.max)
    steps = 4 * float(info.smallest_subnormal) / (1e-13 if info.bits == 64 else 1e-5)
    assert_close(actual[fits], expected[fits], magnitude[fits] + steps * (info.bits > 16))
    is_clear = overflows & (abs(expected) > magnitude / 1e3)
    np.testing.assert_array_equal(actual[is_clear].astype(np.float64), expected[is_clear] * np.inf)
