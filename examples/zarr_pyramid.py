"""Write an OME-Zarr image and its labels, each as a pyramid, without holding either in memory."""

import argparse
from pathlib import Path

import dask.array as da
import ngff_zarr
import numpy as np
import zarr
from distributed import Client, progress
from matplotlib.figure import Figure

import numba_pool as npl

DIMS, CHUNKS = ("z", "y", "x"), (32, 256, 256)
MICROMETRES = np.array([2.0, 0.5, 0.5])
FACTORS = [(1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2)]  # until voxels are cubes, and then all ways
CELL = np.array([12, 48, 48])  # each box of this size holds one


def cells(block_info):
    """A chunk of made-up labels: balls of many sizes, with 0 between them."""
    chunk = block_info[None]
    places = np.ix_(*(np.arange(*ends) for ends in chunk["array-location"]))
    boxes = [place // side for place, side in zip(places, CELL, strict=True)]
    label = 1 + np.ravel_multi_index(boxes, np.array(chunk["shape"]) // CELL + 1).astype("u4")
    offsets = [
        (place % side / side - 0.5).astype("f4") for place, side in zip(places, CELL, strict=True)
    ]
    return label * (sum(offset**2 for offset in offsets) < (label * 37 % 11 + 2) / 55)


def describe(path, levels):
    """Let ngff-zarr write the metadata, and return the empty arrays that it makes."""
    images, datasets = [], []
    for n, total in enumerate(np.cumprod([(1, 1, 1), *FACTORS], axis=0)):
        scale = (total * MICROMETRES).tolist()
        shift = ((total - 1) / 2 * MICROMETRES).tolist()  # to the centre of the first block
        by_name = (dict(zip(DIMS, numbers, strict=True)) for numbers in (scale, shift))
        images.append(ngff_zarr.NgffImage(levels[n], DIMS, *by_name))
        moves = [ngff_zarr.Scale(scale), ngff_zarr.Translation(shift)]
        datasets.append(ngff_zarr.Dataset(str(n), moves))
    axes = [ngff_zarr.Axis(dim, "space", "micrometer") for dim in DIMS]
    pyramid = ngff_zarr.Multiscales(
        images, ngff_zarr.Metadata(axes, datasets, None, name=path.stem)
    )
    ngff_zarr.to_ome_zarr(path, pyramid, "0.5", metadata_only=True, consolidate_metadata=False)
    return [zarr.open_array(path / dataset.path, mode="r+") for dataset in datasets]


def attach_labels(root, name):
    """ngff-zarr has no call for these two keys."""
    zarr.open_group(root / "labels", mode="a").attrs["ome"] = {"version": "0.5", "labels": [name]}
    attributes = zarr.open_group(root / "labels" / name).attrs
    attributes["ome"] = attributes["ome"] | {"image-label": {"source": {"image": "../../"}}}


def draw(images, labels, path):
    """The same corner of a plane, at each level."""
    figure = Figure((2 * len(images), 4.3), layout="constrained")
    totals = np.cumprod([(1, 1, 1), *FACTORS], axis=0)
    for column, image, label, total in zip(
        figure.subplots(2, len(images)).T, images, labels, totals, strict=True
    ):
        z, y, x = np.array([CELL[0] // 2, *CHUNKS[1:]]) // total
        column[0].imshow(image[z, :y, :x], "gray", vmin=0, vmax=4000)
        column[1].imshow(np.ma.masked_equal(label[z, :y, :x], 0) % 20, "tab20", vmin=0, vmax=19)
        column[0].set_title(str(image.shape), fontsize=10)
        column[0].axis("off"), column[1].axis("off")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=[192, 1024, 1024])
    parser.add_argument("--output", type=Path, default=Path("output"), help="a folder")
    given = parser.parse_args()
    root, chunks = given.output / "cells.ome.zarr", da.core.normalize_chunks(CHUNKS, given.shape)
    if root.exists():
        raise SystemExit(f"{root} exists: remove it, or choose another --output")
    labels = da.map_blocks(cells, chunks=chunks, meta=np.empty((0, 0, 0), "u4"))
    noise = da.random.default_rng(0).integers(0, 1500, labels.shape, "u2", chunks=chunks)
    image = noise + (labels > 0) * np.uint16(2500)

    image_levels = [image, *npl.pyramid(image, FACTORS)]
    label_levels = [labels, *npl.pyramid(labels, FACTORS, method="mode", nodata=0)]
    targets = describe(root, image_levels), describe(root / "labels/cells", label_levels)
    attach_labels(root, "cells")
    with Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        # All at once, so that the source is made only once. The chunks match, so no lock is needed.
        writes = da.store(
            image_levels + label_levels, targets[0] + targets[1], lock=False, compute=False
        )
        running = client.compute(writes)
        progress(running, notebook=False)
        client.gather(running)
    draw(*targets, given.output / "zarr_pyramid.png")
    print(f"\nWrote {root}. Its levels are drawn in {given.output / 'zarr_pyramid.png'}")


if __name__ == "__main__":
    main()
