"""Read a photograph of an unevenly lit page, with SciPy's filters and with ours.

The photograph is scikit-image's, which comes with the `notebooks` extra.
"""

import argparse
import timeit
from pathlib import Path

import numpy as np
import scipy.ndimage
import skimage.data
import skimage.transform
from matplotlib.figure import Figure

import numba_pool as npl

ZOOM = 8  # to the size of a real scan
WIDTH = 12 * ZOOM + 1  # more than a line of print


def clean(ndimage, page):
    """The paper without its ink, the page under even light, and the ink alone."""
    paper = ndimage.minimum_filter(ndimage.maximum_filter(page, WIDTH), WIDTH)
    paper = ndimage.uniform_filter(paper.astype(np.float32), WIDTH)
    even = page / paper
    return paper, even, even < 0.85 * ndimage.uniform_filter(even, WIDTH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("output/clean_page.png"))
    picture = parser.parse_args().picture
    page = skimage.transform.rescale(skimage.data.page(), ZOOM, preserve_range=True).astype("u1")
    paper, even, ink = clean(npl.ndimage, page)
    np.testing.assert_allclose(even, clean(scipy.ndimage, page)[1], rtol=1e-5)
    for module in scipy.ndimage, npl.ndimage:
        seconds = min(timeit.repeat(lambda it=module: clean(it, page), number=1, repeat=3))
        print(f"{module.__name__}: {seconds * 1e3:.0f} ms for a page of {page.shape}")

    figure = Figure((8, 4.6), layout="constrained")
    images = {"photograph": page, "paper": paper, "even light": even.clip(0, 1), "ink": ~ink}
    for axes, (title, image) in zip(figure.subplots(2, 2).flat, images.items(), strict=True):
        axes.imshow(image, "gray")
        axes.set_title(title)
        axes.axis("off")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"The results agree. They are drawn in {picture}")


if __name__ == "__main__":
    main()
