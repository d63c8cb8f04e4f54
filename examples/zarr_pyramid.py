"""Build a Zarr pyramid of a volume that is far larger than the workers' memory.

The same levels are then built with `dask.array.coarsen`, for comparison.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster, progress

import numba_pool as npl

CHUNK, SIDE, LEVELS = (64, 256, 256), 1024, 3
WORKERS, WORKER_BYTES = 2, 400_000_000


def make_volume(path, planes):
    """Noisy blobs, written a chunk at a time."""
    volume = zarr.create_array(
        path, shape=(planes, SIDE, SIDE), chunks=CHUNK, dtype="u2", compressors=None
    )
    z, y, x = (np.sin(np.linspace(0, 4 * np.pi, n, dtype="f4")) for n in CHUNK)
    noise = np.random.default_rng(0).integers(0, 4000, CHUNK)
    chunk = (20_000 * (1 + z[:, None, None] * y[:, None] * x) + noise).astype("u2")
    for n, block in enumerate(np.ndindex(volume.cdata_shape)):
        volume.blocks[block] = chunk + n % 9973


def with_numba_pool(volume):
    return npl.pyramid(volume, 2, LEVELS)


def with_coarsen(volume):
    """Each level from the means of the one before, which stay floats so that it is exact too."""
    levels = []
    for _ in range(LEVELS):
        volume = da.coarsen(np.mean, volume, {0: 2, 1: 2, 2: 2})
        levels.append(da.floor(volume + 0.5).astype("u2"))
    return levels


def store(client, levels, folder):
    """Write all levels in one pass over the source. Returns the seconds that it took."""
    start = time.perf_counter()
    targets = [
        zarr.create_array(
            folder / str(n), shape=a.shape, chunks=a.chunksize, dtype=a.dtype, compressors=None
        )
        for n, a in enumerate(levels, 1)
    ]
    writes = client.compute(dask.delayed(len)(da.store(levels, targets, lock=False, compute=False)))
    progress(writes, notebook=False)
    writes.result()
    return time.perf_counter() - start


def peak_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--planes", type=int, nargs="+", default=[192, 1920], help="multiples of 64"
    )
    for planes in parser.parse_args().planes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            make_volume(folder / "source", planes)
            volume = da.from_zarr(folder / "source")
            print(f"{volume.nbytes / 1e9:.1f} GB, for {WORKERS} workers of {WORKER_BYTES / 1e9} GB")
            for build in (with_numba_pool, with_coarsen):
                settings = {
                    "threads_per_worker": 1,
                    "memory_limit": WORKER_BYTES,
                    "dashboard_address": None,
                }
                with (
                    LocalCluster(n_workers=WORKERS, **settings) as cluster,
                    Client(cluster) as client,
                ):
                    seconds = store(client, build(volume), folder / build.__name__)
                    peak = max(client.run(peak_bytes).values())
                print(f"\n{build.__name__}: {seconds:.1f} s, peak of a worker {peak / 1e6:.0f} MB")
            ours, theirs = (
                zarr.open(folder / f"{b.__name__}/{LEVELS}")[...]
                for b in (with_numba_pool, with_coarsen)
            )
            np.testing.assert_array_equal(ours, theirs)


if __name__ == "__main__":
    main()
