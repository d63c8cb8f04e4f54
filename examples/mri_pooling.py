"""Pool a real MRI scan forward and backward on every device, and check that they agree."""

import argparse
import time
from importlib.resources import files
from pathlib import Path

import nibabel
import numpy as np
from matplotlib.figure import Figure

import numba_pool as npl

WINDOW, STRIDE, PADDING = 3, 2, "same"


def load_scan():
    """nibabel's sample of a functional scan, as (1, slices, rows, columns, time points)."""
    image = nibabel.load(files("nibabel") / "tests/data/example4d.nii.gz")
    return np.ascontiguousarray(image.get_fdata(dtype=np.float32).transpose(2, 1, 0, 3)[None])


def operators(x):
    """Each gradient is that of half the sum of the squared results."""
    params = npl.Pool3DParams.from_shape(x.shape, WINDOW, STRIDE, PADDING)
    maxima, means = npl.max_pool3d(x, params), npl.avg_pool3d(x, params)
    return {
        "max_pool3d": lambda: npl.max_pool3d(x, params),
        "max_pool3d_grad": lambda: npl.max_pool3d_grad(x, maxima, params),
        "max_pool3d_grad_grad": lambda: npl.max_pool3d_grad_grad(x, x, params),
        "avg_pool3d": lambda: npl.avg_pool3d(x, params),
        "avg_pool3d_grad": lambda: npl.avg_pool3d_grad(x.shape, means, params),
    }


def timed(call, queue):
    """A call's result, and its best time in milliseconds."""
    times = []
    for _ in range(10):
        start = time.perf_counter()
        result = call()
        queue.wait()
        times.append(time.perf_counter() - start)
    return npl.to_numpy(result), 1e3 * min(times)


def draw(volumes):
    """The middle slice of each volume, seen from above and from the side."""
    figure = Figure((2.1 * len(volumes), 3.6), layout="constrained")
    grid = figure.subplots(2, len(volumes), height_ratios=(3, 1.6))
    for (above, side), (name, volume) in zip(grid.T, volumes.items(), strict=True):
        slices, _, columns = volume.shape[1:4]
        above.imshow(
            volume[0, slices // 2, :, columns // 5 : -columns // 5, 0], "gray", origin="lower"
        )
        side.imshow(volume[0, :, :, columns // 2, 0], "gray", origin="lower", aspect=1.1)
        above.set_title(f"{name}\n{volume.shape[1:4]}", fontsize=10)
        above.axis("off"), side.axis("off")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", help="such as sycl. Default: all that are found")
    parser.add_argument("--picture", type=Path, default=Path("output/mri_pooling.png"))
    given = parser.parse_args()
    devices = [npl.Queue(name).device for name in given.devices] or npl.devices()
    scan, expected = load_scan(), {}
    print(f"MRI scan of shape {scan.shape}; window {WINDOW}, stride {STRIDE}, padding {PADDING}")
    for device in dict.fromkeys([npl.devices()[0], *devices]):
        print(f"\n{device}\n{'':22}{'vectorized':>12}{'one lane':>12}   difference from the CPU")
        for name, call in operators(npl.to_device(scan, device)).items():
            result, vectorized = timed(call, npl.Queue(device))
            with npl.options(lanes=1):
                plain_result, plain = timed(call, npl.Queue(device))
            wanted = expected.setdefault(name, result)
            for other in (result, plain_result):
                np.testing.assert_allclose(other, wanted, rtol=1e-5)
            print(f"{name:22}{vectorized:9.2f} ms{plain:9.2f} ms   {abs(result - wanted).max():g}")
    del expected["max_pool3d_grad_grad"]  # on x itself, it is the maxima again
    given.picture.parent.mkdir(parents=True, exist_ok=True)
    draw({"scan": scan} | expected).savefig(given.picture, dpi=110)
    print(f"\nAll results agree. The slices are in {given.picture}")


if __name__ == "__main__":
    main()
