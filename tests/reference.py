"""Slow, plain definitions of the operators, in float64 or exact integers, channels last.

Nothing here uses numba_pool.
"""

import itertools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np


def axis_windows(size, window, stride, padding, dilation=1, ceil_mode=False):
    """For each output along an axis: the inputs that it holds, and its count with padding.

    None if the geometry is impossible.
    """
    span = dilation * (window - 1) + 1
    if padding in ("same", "same_lower"):
        missing = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        halves = missing // 2, missing - missing // 2
        padding, ceil_mode = halves[:: 1 if padding == "same" else -1], False
    before, after = (0, 0) if padding == "valid" else padding
    rounded = math.ceil if ceil_mode else math.floor
    starts = [
        o * stride - before for o in range(rounded((before + size + after - span) / stride) + 1)
    ]
    if ceil_mode and starts and starts[-1] >= size:
        starts.pop()
    cells = [range(start, start + span, dilation) for start in starts]
    found = [([i for i in c if 0 <= i < size], sum(i < size + after for i in c)) for c in cells]
    return found if found and all(inputs for inputs, _ in found) else None


def windows(shape, window, stride=None, padding="valid", dilation=1, ceil_mode=False):
    def each(given):
        return [given] * len(window) if isinstance(given, (int, str)) else given

    paddings = [(p, p) if isinstance(p, int) else p for p in each(padding)]
    numbers = zip(
        shape[1:-1], window, each(stride or window), paddings, each(dilation), strict=True
    )
    axes = [axis_windows(*axis, ceil_mode) for axis in numbers]
    return None if None in axes else axes


def bins(shape, output_size):
    def held(n, m, o):
        return list(range(math.floor(o * n / m), math.ceil((o + 1) * n / m)))

    pairs = zip(shape[1:-1], output_size, strict=True)
    return [[(held(n, m, o), len(held(n, m, o))) for o in range(m)] for n, m in pairs]


def visit(shape, axes, include_pad=False):
    """Each window's output position, the flat pixels that it holds, and its divisor."""
    numbers = np.arange(math.prod(shape[1:-1])).reshape(shape[1:-1])
    for position in itertools.product(*(range(len(axis)) for axis in axes)):
        held, counts = zip(*(axis[o] for axis, o in zip(axes, position, strict=True)), strict=True)
        pixels = numbers[np.ix_(*held)].ravel()
        yield (slice(None), *position), pixels, math.prod(counts) if include_pad else len(pixels)


def flat(x):
    return x.reshape(x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1])


def pooled(x, axes, reduce, dtype=np.float64, include_pad=False):
    y, values = np.empty((x.shape[0], *map(len, axes), x.shape[-1]), dtype), flat(x)
    for position, pixels, count in visit(x.shape, axes, include_pad):
        y[position] = reduce(values[:, pixels], pixels, count)
    return y


def indices(x, axes):
    comparable = x if x.dtype.kind in "biu" else x.astype(np.float64)  # argmax takes the first NaN
    return pooled(comparable, axes, lambda v, pixels, _: pixels[v.argmax(axis=1)], np.int64)


def taken(x, where):
    return np.take_along_axis(flat(x), flat(where), axis=1).reshape(where.shape)


def max_pool(x, axes):
    return taken(x, indices(x, axes))


def max_pool_grad(x, grad, axes):
    dx, where = np.zeros(x.shape), flat(indices(x, axes))
    image, _, channel = np.indices(where.shape)
    np.add.at(flat(dx), (image, where, channel), flat(grad).astype(np.float64))
    return dx


def avg_pool(x, axes, count_include_pad=False, divisor_override=None):
    def mean(values, _, count):
        return values.sum(axis=1) / (divisor_override or count)

    return pooled(x.astype(np.float64), axes, mean, include_pad=count_include_pad)


def round_away(fraction):
    size = math.floor(abs(fraction) + Fraction(1, 2))
    return -size if fraction < 0 else size


def saturated(numbers, dtype):
    return np.clip(numbers, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def integer_avg_pool(x, axes, count_include_pad=False, divisor_override=None):
    def mean(values, _, count):
        total, count = values.sum(axis=1), divisor_override or count
        return np.sign(total) * ((2 * abs(total) + count) // (2 * count))

    return saturated(pooled(x.astype(np.int64), axes, mean, np.int64, count_include_pad), x.dtype)


def avg_pool_grad(shape, grad, axes, count_include_pad=False, divisor_override=None):
    dx = np.zeros(shape)
    for position, pixels, count in visit(shape, axes, count_include_pad):
        flat(dx)[:, pixels] += grad[position][:, None].astype(float) / (divisor_override or count)
    return dx


def power_mean(x, axes, p, **counting):
    return avg_pool(abs(x.astype(np.float64)) ** p, axes, **counting) ** (1 / p)


def power_mean_grad(x, grad, axes, p, **counting):
    x, y = x.astype(np.float64), power_mean(x, axes, p, **counting)
    pulled = np.where(y == 0, 0, grad.astype(np.float64) * np.where(y == 0, 1, y) ** (1 - p))
    return np.sign(x) * abs(x) ** (p - 1) * avg_pool_grad(x.shape, pulled, axes, **counting)


def max_unpool(y, where, shape):
    x, values = np.zeros(shape, y.dtype), flat(y)
    for (image, pixel, channel), index in np.ndenumerate(flat(where)):
        flat(x)[image, index, channel] = values[image, pixel, channel]
    return x


def _window_sums(values, axes, before, after):
    for axis in axes:
        values = np.moveaxis(values, axis, 0)
        sums = [values[max(i - before, 0) : i + after + 1].sum(axis=0) for i in range(len(values))]
        values = np.moveaxis(np.array(sums), 0, axis)
    return values


def lrn(x, size, grad=None, **settings):
    """The normalization or, given `grad`, its gradient."""
    return lrn_with_magnitude(x, size, grad, **settings)[0]


@np.errstate(over="ignore")
def lrn_with_magnitude(
    x, size, grad, alpha=1e-4, beta=0.75, bias=1.0, mode="cross_map", scaled=True, reach=None,
    number=np.float64,
):  # fmt: skip
    """Also the sum of its terms' sizes. With `number=decimals`, nothing overflows on the way."""
    axes = {"cross_map": [-1], "in_map_1d": [-2], "in_map_2d": [-3, -2]}[mode]
    before, after = reach or ((size - 1) // 2, size // 2)
    x, alpha, beta, bias = (number(np.float64(n)) for n in (x, alpha, beta, bias))
    coefficient = alpha / size ** (len(axes) * scaled)
    base = bias + coefficient * _window_sums(x * x, axes, before, after)
    damped = (x if grad is None else number(np.float64(grad))) / base**beta
    if grad is None:
        return np.float64(damped), np.float64(abs(damped))
    pulls = 2 * coefficient * beta * damped * x / base
    total, sizes = (_window_sums(terms, axes, after, before) for terms in (pulls, abs(pulls)))
    return np.float64(damped - x * total), np.float64(abs(damped) + abs(x) * sizes)


decimals = np.frompyfunc(Decimal, 1, 1)


def exact_power_mean_grad(x, grad, axes, p, divisor_override=None):
    """In decimals, which do not overflow. Also returns the sum of each input's shares' sizes."""
    values, p = decimals(flat(np.float64(x))), Decimal(p)
    dx, sizes = np.zeros((2, *values.shape), object)
    for position, pixels, count in visit(x.shape, axes):
        count, held = divisor_override or count, values[:, pixels]
        largest = abs(held).max(axis=1, keepdims=True)
        ratios = abs(held) / largest
        mean = (ratios**p).sum(axis=1, keepdims=True) / count
        weight = decimals(np.float64(grad[position]))[:, None] / count * mean ** (1 / p - 1)
        shares = np.sign(held) * np.where(held == 0, 1, ratios) ** (p - 1) * weight
        dx[:, pixels] += shares
        sizes[:, pixels] += abs(shares)
    return np.float64(dx).reshape(x.shape), np.float64(sizes).reshape(x.shape)


def tflite_average_pool(x, axes, low, high):
    """Stored integers are summed, moved half a count from zero, divided as in C, and clamped."""

    def mean(values, _, count):
        total = values.sum(axis=1)
        return np.trunc(np.where(total > 0, total + count // 2, total - count // 2) / count)

    return pooled(x.astype(np.int32), axes, mean).clip(low, high).astype(x.dtype)


def space_to_batch(x, blocks, paddings, fill=0):
    inner = (
        slice(None),
        *(slice(b, b + n) for n, (b, _) in zip(x.shape[1:], paddings, strict=False)),
    )
    lengths = [b + n + a for n, (b, a) in zip(x.shape[1:], paddings, strict=False)]
    padded = np.zeros((len(x), *lengths, *x.shape[1 + len(blocks) :]), x.dtype)
    if fill != 0:
        padded[...] = fill
    padded[inner] = x
    steps = [[slice(offset, None, block) for offset in range(block)] for block in blocks]
    return np.concatenate([padded[(slice(None), *cut)] for cut in itertools.product(*steps)])


def sliced(x):
    batch, height, width, channels = x.shape
    storage = np.zeros((math.ceil(channels / 4), height, width, batch, 4), x.dtype)
    for channel in range(channels):
        storage[channel // 4, ..., channel % 4] = x[..., channel].transpose(1, 2, 0)
    return storage


def _of_block(block, method, nodata, is_exact):
    values = block.ravel()
    if method == "nanmean" or nodata != nodata:
        values = values[values == values]
    values = values if nodata is None else values[values != block.dtype.type(nodata)]
    if not values.size:
        return np.nan if nodata is None else nodata
    if method == "mode":
        labels, counts = np.unique(values, return_counts=True)
        return labels[counts.argmax()]
    if method in ("max", "min"):
        return getattr(values, method)()
    if block.dtype.kind not in "biu":
        return (np.sum if method == "sum" else np.mean)(values.astype(np.float64))
    if method == "sum":
        return values.sum() if is_exact else sum(values.tolist())
    mean = Fraction(sum(values.tolist()), values.size)
    return round_away(mean) if is_exact else float(mean)


def downsample(volume, factors, method="mean", nodata=None, dtype=None):
    """Sums and means that are floats come in float64."""
    shape = [math.ceil(n / f) for n, f in zip(volume.shape, factors, strict=True)]
    dtype = np.dtype(dtype or (volume[:0].sum().dtype if method == "sum" else volume.dtype))
    is_exact = dtype.kind in "biu" or method in ("max", "min", "mode")
    result = np.empty(shape, dtype if is_exact else np.float64)
    for position in np.ndindex(*shape):
        block = tuple(slice(o * f, (o + 1) * f) for o, f in zip(position, factors, strict=True))
        result[position] = _of_block(volume[block], method, nodata, is_exact)
    return result


def exact_box_means(x, sizes, modes, cval, origins):
    """As fractions. The line goes on as NumPy pads it."""
    names = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
    totals, outside = x.astype(object) + 0, Fraction(cval)
    for axis, (size, mode, origin) in enumerate(zip(sizes, modes, origins, strict=True)):
        ends = size // 2 + origin, (size - 1) // 2 - origin
        how = {"mode": names[mode]} if mode in names else {"constant_values": -1}
        line = np.pad(np.arange(x.shape[axis]), ends, **how)
        sea = np.full_like(totals.take([0], axis), outside)
        padded = np.concatenate([totals, sea], axis).take(line, axis)
        totals = np.lib.stride_tricks.sliding_window_view(padded, size, axis).sum(axis=-1)
        outside *= size
    return totals * Fraction(1, math.prod(sizes))
