"""The kernel cache on disk."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python

CALL = """
    import sys, numpy as np, numba_pool as npl
    from numba_pool.backends.cache import statistics
    x = npl.to_device(np.arange(8, dtype="f4").reshape(1, 8, 1), sys.argv[1])
    step = npl.elementwise.apply(lambda v: v * {gain})
    total = npl.to_numpy(npl.max_pool(x, (2,), then=step)).sum()
    print(total, statistics["compiled"], statistics["loaded"])
"""


def call(backend, folder, gain=2):
    """The result, and how many kernels a new process compiled and loaded."""
    return python(CALL.format(gain=gain), backend, NUMBA_POOL_CACHE_DIR=folder)


def test_processes_at_once_compile_once_and_damage_is_repaired(backend, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(call, [backend] * 2, [tmp_path] * 2)) == ["32.0 0 1", "32.0 1 0"]
    (entry,) = (path for path in tmp_path.iterdir() if not path.suffix)
    entry.write_bytes(entry.read_bytes()[:-9] + b"123456789")
    assert call(backend, tmp_path) == "32.0 1 0"


@pytest.mark.only_on("cpu")
def test_a_changed_function_or_a_misplaced_entry_is_not_served(tmp_path):
    assert call("cpu", tmp_path) == "32.0 1 0"
    assert call("cpu", tmp_path, gain=3) == "48.0 1 0"
    one, other = (path for path in tmp_path.iterdir() if not path.suffix)
    one.write_bytes(other.read_bytes())
    other.write_bytes(b"")
    assert (call("cpu", tmp_path), call("cpu", tmp_path, gain=3)) == ("32.0 1 0", "48.0 1 0")


@pytest.mark.only_on("cpu")
def test_an_unwritable_cache_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert call("cpu", tmp_path / "file" / "cache") == "32.0 1 0"
