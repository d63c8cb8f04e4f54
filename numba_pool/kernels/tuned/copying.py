"""Kernels that fill or copy whole arrays."""

from __future__ import annotations

from ...lang.machine import Buffer, Extent, Span, Value, decode, kernel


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
