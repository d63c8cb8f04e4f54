"""The tuning numbers of each kind of device. They change speed, never results.

All come from sweeps with benchmarks/run.py.
"""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Profile:
    # Neighbouring work-items run in step and share their memory accesses, as a GPU's threads do.
    # Otherwise a work-item is a turn of a loop, and fills vector registers by itself.
    has_warps: bool

    # Lanes.
    most_native_lanes: int  # however many narrow elements one access holds
    tuned_lanes: tuple[int, ...]  # the counts that the tuner tries
    widest_stretch: int  # elements of a row that one work-item loads at once
    row_lanes: int  # taps of a long single-channel row that are read at once
    narrowest_sum: int  # bytes in a lane of an integer sum
    transposed_bytes: tuple[int, int]  # that a transposing copy writes and reads side by side

    # Sliding windows.
    slides_outermost: bool  # so that neighbours share loads. The innermost run stays in a cache
    shallow_slide_taps: int | None  # a window with more taps slides even if it overlaps little
    run_windows: int  # windows in a work-item's run
    run_per_tap: int  # and at least this many for each tap along the run
    most_kept: int | None  # numbers in a run's slices, beyond which registers spill
    rows_in_flight: int  # at stride one: windows loaded at once, if a slice is a single tap
    slices_in_flight: int  # the same, if the window is three slices long

    # Global pools. Short columns keep all threads busy, and long ones write fewer partial results.
    fold_line: int  # elements in a row of a folded image
    small_fold_line: int  # the same, for a small image of one channel
    fold_rows: tuple[int, int]  # the fewest and the most rows that become one
    unfolded_pixels: int  # of one channel, which a single work-item reduces as they are
    unrolls_last_fold: bool

    # Scratch between two passes: small enough for a cache, yet a fair task for each thread.
    slab_bytes: int
    slab_is_per_thread: bool

    # Separable passes.
    wide_sides: tuple[float, float, float]  # from which they are quicker, with 1, 2 and more axes
    wide_integer_factor: float  # integers in column lanes keep the other variants ahead for longer
    search_reads: int  # of each input, that take as long as a pass in search of maxima
    row_reads: tuple[int, int]  # the same for starting a row, of few channels and of many
    border_reads: float  # for each element, that a filter may spend on redoing its borders
    box_bytes: int  # of partial results, which are per thread where slabs are
    tile_bytes: int  # of quick memory, for the largest team
    usual_tile_bytes: int  # for a window that needs no more
    tile_teams: tuple[int, ...]  # work-items that share a tile
    tile_vectors: int  # in a work-item's lanes. With 0, it has one lane
    tile_turns: int  # how often a work-item loads before it stores
    narrowest_chunk: int  # adjacent lines in a tile, which share accesses to memory
    widest_chunk: int


CPU = Profile(
    has_warps=False,
    most_native_lanes=64,
    tuned_lanes=(8, 16, 32, 64),
    widest_stretch=256,
    row_lanes=16,
    narrowest_sum=2,
    transposed_bytes=(64, 32),
    slides_outermost=False,
    shallow_slide_taps=None,
    run_windows=64,
    run_per_tap=0,
    most_kept=None,
    rows_in_flight=1,
    slices_in_flight=1,
    fold_line=64,
    small_fold_line=64,
    fold_rows=(64, 64),
    unfolded_pixels=4096,
    unrolls_last_fold=False,
    slab_bytes=2 << 20,
    slab_is_per_thread=True,
    wide_sides=(25, 12.5, 12.5),
    wide_integer_factor=1.35,
    search_reads=24,
    row_reads=(0, 0),
    border_reads=0.15,
    box_bytes=4 << 20,
    tile_bytes=256 << 10,
    usual_tile_bytes=24 << 10,
    tile_teams=(1,),
    tile_vectors=4,
    tile_turns=1,
    narrowest_chunk=1,
    widest_chunk=1024,
)

GPU = Profile(
    has_warps=True,
    most_native_lanes=16,
    tuned_lanes=(2, 4, 8, 16),
    widest_stretch=64,
    row_lanes=1,
    narrowest_sum=4,
    transposed_bytes=(32, 16),
    slides_outermost=True,
    shallow_slide_taps=16,
    run_windows=16,
    run_per_tap=2,
    most_kept=128,
    rows_in_flight=8,
    slices_in_flight=2,
    fold_line=32,
    small_fold_line=8,
    fold_rows=(16, 128),
    unfolded_pixels=0,
    unrolls_last_fold=True,
    slab_bytes=24 << 20,
    slab_is_per_thread=False,
    wide_sides=(30, 18.5, 12.5),
    wide_integer_factor=1.2,
    search_reads=28,
    row_reads=(5000, 1000),
    border_reads=2,
    box_bytes=256 << 20,
    tile_bytes=48 << 10,
    usual_tile_bytes=48 << 10,
    tile_teams=(64, 256),
    tile_vectors=0,
    tile_turns=4,
    narrowest_chunk=8,
    widest_chunk=32,
)

# A work-item of Intel's GPUs has a quarter of the registers, or fewer. These come from the spills
# that their compiler reports, not from timing.
SYCL_GPU = replace(
    GPU,
    most_native_lanes=2,
    transposed_bytes=(16, 8),
    rows_in_flight=2,
    slices_in_flight=1,
    tile_bytes=32 << 10,
    tile_turns=2,
)
