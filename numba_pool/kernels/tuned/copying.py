"""Kernels that fill or copy whole arrays."""

from __future__ import annotations

from ...lang.machine import Buffer, Extent, Span, Value, decode, interleave, kernel, minimum, pick


@kernel
def fill_with_zeros(item: Value, y: Buffer, lanes: int, granule: int) -> None:
    y.write_bits(Span(item * lanes, lanes, high=y.size - item * lanes, granule=granule), 0)


@kernel
def apply_steps(item: Value, x: Buffer, y: Buffer, lanes: int, granule: int) -> None:
    """Copy `x` to `y` through its linked steps."""
    place = Span(item * lanes, lanes, high=y.size - item * lanes, granule=granule)
    y.copy_bits(place, x.bits(place), x.format)


@kernel
def strided_copy(
    item: Value,
    x: Buffer,
    y: Buffer,
    grid: tuple[Extent, ...],
    x_strides: tuple[Value, ...],
    y_strides: tuple[Value, ...],
) -> None:
    position = decode(item, grid)
    source = sum(i * stride for i, stride in zip(position, x_strides, strict=True))
    y.write_bits(
        sum(i * stride for i, stride in zip(position, y_strides, strict=True)), x.bits(source)
    )


@kernel
def transposing_copy(
    item: Value,
    x: Buffer,
    y: Buffer,
    grid: tuple[Extent, ...],
    x_strides: tuple[Value, ...],
    y_strides: tuple[Value, ...],
    lengths: tuple[Value, Value],
    block: tuple[int, int],
    granule: int,
) -> None:
    """`x` is contiguous along the last axis, and `y` along the one before. An item is a block."""
    *position, row, column = decode(item, grid)
    position += [
        minimum(i * n, end - n) for i, n, end in zip((row, column), block, lengths, strict=True)
    ]
    source, target = (
        sum(i * stride for i, stride in zip(position, strides, strict=True))
        for strides in (x_strides, y_strides)
    )
    rows, columns = block
    vectors = [
        x.bits(Span(source + n * x_strides[-2], columns, granule=granule)) for n in range(rows)
    ]
    by_columns = _interleaved(vectors)
    for n in range(columns):
        place = Span(target + n * y_strides[-1], rows, granule=granule)
        y.write_bits(place, pick(by_columns, range(n * rows, (n + 1) * rows)))


def _interleaved(vectors: list[Value]) -> Value:
    """A lane of each in turn. Pairing them off takes far fewer shuffles than one step would."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd = _interleaved(vectors[::2]), _interleaved(vectors[1::2])
    return interleave([even, odd], even.lanes, 1)
