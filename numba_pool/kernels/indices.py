"""The index arithmetic that the plain kernels share. Numba and numba-dpex can compile it too."""

from __future__ import annotations

from numba.extending import register_jitable

from ..geometry.params import Pool3DParams

Place = tuple[int, int, int, int, int]  # image, plane, row, col, channel
Box = tuple[range, range, range]  # planes, rows, cols


@register_jitable
def decode_input(i: int, p: Pool3DParams) -> Place:
    return _decode(i, p.in_planes, p.in_rows, p.in_cols, p.depth)


@register_jitable
def decode_output(i: int, p: Pool3DParams) -> Place:
    return _decode(i, p.out_planes, p.out_rows, p.out_cols, p.depth)


@register_jitable
def _decode(i: int, planes: int, rows: int, cols: int, channels: int) -> Place:
    i, channel = i // channels, i % channels
    i, col = i // cols, i % cols
    i, row = i // rows, i % rows
    return i // planes, i % planes, row, col, channel


@register_jitable
def input_index(n: int, plane: int, row: int, col: int, channel: int, p: Pool3DParams) -> int:
    return (((n * p.in_planes + plane) * p.in_rows + row) * p.in_cols + col) * p.depth + channel


@register_jitable
def output_index(n: int, plane: int, row: int, col: int, channel: int, p: Pool3DParams) -> int:
    return (((n * p.out_planes + plane) * p.out_rows + row) * p.out_cols + col) * p.depth + channel


@register_jitable
def window_at(plane: int, row: int, col: int, p: Pool3DParams) -> Box:
    """The inputs of an output's window, clipped to the data."""
    planes, rows, cols = _whole_window_at(plane, row, col, p)
    return _clip(planes, 0, p.in_planes), _clip(rows, 0, p.in_rows), _clip(cols, 0, p.in_cols)


@register_jitable
def padded_window_at(plane: int, row: int, col: int, p: Pool3DParams) -> Box:
    """The same with the padding, but without the overhang of ceil mode."""
    planes, rows, cols = _whole_window_at(plane, row, col, p)
    return (
        _clip(planes, -p.pad_planes, p.in_planes + p.pad_after[0]),
        _clip(rows, -p.pad_rows, p.in_rows + p.pad_after[1]),
        _clip(cols, -p.pad_cols, p.in_cols + p.pad_after[2]),
    )


@register_jitable
def _whole_window_at(plane: int, row: int, col: int, p: Pool3DParams) -> Box:
    return (
        _cells(plane * p.stride_planes - p.pad_planes, p.window_planes, p.dilation[0]),
        _cells(row * p.stride_rows - p.pad_rows, p.window_rows, p.dilation[1]),
        _cells(col * p.stride_cols - p.pad_cols, p.window_cols, p.dilation[2]),
    )


@register_jitable
def _cells(first: int, count: int, dilation: int) -> range:
    return range(first, first + count * dilation, dilation)


@register_jitable
def _clip(cells: range, low: int, high: int) -> range:
    first = max(cells.start, low + (cells.start - low) % cells.step)
    return range(first, min(cells.stop, high), cells.step)


@register_jitable
def covering(plane: int, row: int, col: int, p: Pool3DParams) -> Box:
    """The outputs whose windows reach over an input. A dilated one may still skip it."""
    planes, rows, cols = _whole_window_at(0, 0, 0, p)
    return (
        _reaching(plane, planes, p.stride_planes, p.out_planes),
        _reaching(row, rows, p.stride_rows, p.out_rows),
        _reaching(col, cols, p.stride_cols, p.out_cols),
    )


@register_jitable
def _reaching(at: int, first_window: range, stride: int, outputs: int) -> range:
    first, last = first_window.start, first_window.stop - first_window.step
    return range(max(-((last - at) // stride), 0), min((at - first) // stride + 1, outputs))


@register_jitable
def holds(window: Box, plane: int, row: int, col: int) -> bool:
    return plane in window[0] and row in window[1] and col in window[2]
