"""Time pyramids in memory beside tinybrain's, and the mode of many labels beside `np.unique`."""

import itertools
import statistics
from functools import partial

import numpy as np
import tinybrain
from tables import head, line, milliseconds
from timing import interleaved

import numba_pool as npl

SHAPE, LEVELS = (512, 512, 128), 5  # in Fortran order, which tinybrain needs
KINDS = {
    "mean": (tinybrain.downsample_with_averaging, ["uint8", "uint16", "float32", "float64"]),
    "mode": (tinybrain.downsample_segmentation, ["uint8", "uint16", "uint32", "uint64"]),
    "max": (tinybrain.downsample_with_max_pooling, ["uint8", "float32"]),
}


def volume_for(method, dtype):
    """Labels come in patches, as a segmentation's do. A quarter of all voxels are 0."""
    rng, side = np.random.default_rng(0), 5 if method == "mode" else 1
    coarse = rng.integers(-80, 250, [-(-n // side) for n in SHAPE], "i2").clip(0).astype(dtype)
    return np.asfortranarray(coarse[np.ix_(*(np.arange(n) // side for n in SHAPE))])


def check(method, ours, theirs):
    """tinybrain rounds means down, and breaks ties between labels in another way."""
    difference = abs(ours[0].astype("f4") - theirs[0].reshape(ours[0].shape, order="F"))
    assert (
        np.mean(difference > 0) < 0.5
        if method == "mode"
        else difference.max() <= (method == "mean")
    )


def main():
    head("pyramid", "ours", "tinybrain", "speed-up")
    speedups = []
    for method, (peer, dtypes) in KINDS.items():
        for dtype, factors, nodata in itertools.product(dtypes, [(2, 2, 1), (2, 2, 2)], [None, 0]):
            is_offered = method == "mode" or (method == "mean" and dtype.startswith("u"))
            if nodata is not None and not is_offered:
                continue
            volume, sparse = volume_for(method, dtype), {} if nodata is None else {"sparse": True}
            calls = {
                "ours": partial(npl.pyramid, volume, factors, LEVELS, method, nodata=nodata),
                "tinybrain": partial(peer, volume, factors, num_mips=LEVELS, **sparse),
            }
            check(method, *(call() for call in calls.values()))
            times = interleaved(calls, budget=0.01)
            speedups.append(times["tinybrain"] / times["ours"])
            label = f"{method}, {dtype}, {factors}" + ", without zeros" * bool(sparse)
            line(label, *map(milliseconds, times.values()), f"{speedups[-1]:.2f}")
    print(f"\nGeometric mean {statistics.geometric_mean(speedups):.2f}x.\n")

    head("mode of 64³ random labels", "ours", "`np.unique` of all")
    for labels, factor in itertools.product([4, 40, 1000, 2**31], [4, 32]):
        volume = np.random.default_rng(0).integers(0, labels, (64,) * 3, "u4")
        calls = {
            "ours": partial(npl.downsample, volume, factor, "mode"),
            "unique": partial(np.unique, volume, return_counts=True),
        }
        line(f"{labels} labels, factor {factor}", *map(milliseconds, interleaved(calls).values()))


if __name__ == "__main__":
    main()
