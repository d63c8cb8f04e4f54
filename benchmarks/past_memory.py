"""Pyramids from Zarr to Zarr on a LocalCluster: the time, and a worker's peak memory."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import zarr
from distributed import Client
from tables import head, line

import numba_pool as npl

SIDE, CHUNKS = 1024, {"planes": (1, 1024, 1024), "cubes": (128, 128, 128)}
WORKERS = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def make_volume(path, planes, chunks):
    volume = zarr.create_array(
        path, shape=(planes, SIDE, SIDE), chunks=chunks, dtype="u2", compressors=None
    )
    noise = np.random.default_rng(0).integers(0, 40000, chunks, "u2")
    for n, block in enumerate(np.ndindex(volume.cdata_shape)):
        volume.blocks[block] = noise + n % 9973
    return da.from_zarr(path)


def with_numba_pool(volume, levels):
    return npl.pyramid(volume, 2, levels)


def with_coarsen(volume, levels):
    """Each level from the means of the one before, which stay floats so that it is exact too."""
    chunks, results = volume.chunksize, []
    for _ in range(levels):
        volume = da.coarsen(np.mean, volume, {0: 2, 1: 2, 2: 2})
        results.append(da.floor(volume + 0.5).astype("u2").rechunk(chunks))
    return results


def peak_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def store(levels, folder):
    """Returns the seconds, the peak and the arrays."""
    targets = [
        zarr.create_array(
            folder / str(n), shape=a.shape, chunks=a.chunksize, dtype=a.dtype, compressors=None
        )
        for n, a in enumerate(levels)
    ]
    with Client(**WORKERS) as client:
        start = time.perf_counter()
        dask.compute(da.store(levels, targets, lock=False, compute=False))
        return time.perf_counter() - start, max(client.run(peak_bytes).values()), targets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--planes", type=int, nargs="+", default=[256, 2560], help="multiples of 128"
    )
    head("volume", "2 levels", "10 levels", "`dask.array.coarsen`, 2 levels")
    for (name, chunks), planes in itertools.product(CHUNKS.items(), parser.parse_args().planes):
        with tempfile.TemporaryDirectory() as folder:
            volume = make_volume(Path(folder, "source"), planes, chunks)
            jobs = (with_numba_pool, 2), (with_numba_pool, 10), (with_coarsen, 2)
            runs = [
                store(build(volume, n), Path(folder, f"{build.__name__}{n}")) for build, n in jobs
            ]
            for _, _, levels in runs[:2]:
                np.testing.assert_array_equal(levels[1][...], runs[2][2][1][...])
            cells = [f"{seconds:.1f} s, {peak / 1e6:.0f} MB" for seconds, peak, _ in runs]
            line(f"{volume.nbytes / 1e9:.1f} GB in {name}", *cells)


if __name__ == "__main__":
    main()
