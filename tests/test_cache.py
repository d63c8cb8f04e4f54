"""The kernel cache on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python

from numba_pool.backends import cache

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


@pytest.mark.only_on("cpu")
def test_a_process_that_keeps_its_lock_does_not_block_others(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path))
    call("cpu", tmp_path)
    (entry,) = (path for path in tmp_path.iterdir() if not path.suffix)
    entry.unlink()
    impatient = "\n    from numba_pool.backends import cache; cache.PATIENCE_SECONDS = 0.1"
    with cache._turn_at(entry.name.removeprefix("numba_pool-")):
        assert python(impatient + CALL.format(gain=2), "cpu") == "32.0 1 0"


def test_trimming_takes_the_least_recently_used_entries_and_no_other_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 35_000)
    names = [cache.entry_name(letter) for letter in "abcd"]
    others = [tmp_path / name for name in (names[0], "a.partial", "numba_pool-0.1.0.tar.gz")]
    abandoned = tmp_path / f"numba_pool-{'0' * 32}.partial"
    for path in (*others, abandoned):
        path.write_bytes(bytes(50_000))
        os.utime(path, (0, 0))
    for second, name in enumerate(names[:3], 1):
        cache.write(name, bytes(10_000))
        os.utime(cache._file(name), (second, second))
    assert cache.read(names[0])
    cache.write(names[3], bytes(10_000))
    assert [bool(cache.read(name)) for name in names] == [True, False, True, True]
    assert all(path.stat().st_size == 50_000 for path in others) and not abandoned.exists()


def test_large_results_need_no_memory_advice(backend):
    code = """
        import mmap, sys
        for name in [name for name in vars(mmap) if name.startswith("MADV_")]:
            delattr(mmap, name)
        sys.unraisablehook = print
        import numpy as np, numba_pool as npl
        x = npl.to_device(np.ones((1, 1 << 18, 40), "f4"), sys.argv[1])
        print([npl.to_numpy(npl.max_pool(x, (1,))).min().item() for _ in range(2)])
    """
    assert python(code, backend) == "[1.0, 1.0]"
