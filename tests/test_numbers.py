"""The numerical rules of docs/numbers.md."""

import re
import textwrap

import numpy as np
import pytest
import reference
from llvmlite import binding, ir
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_close,
    assert_close_where_it_fits,
    assert_equal,
    of_every_size,
    python,
    random,
)

import numba_pool as npl
from numba_pool import elementwise
from numba_pool.backends.cpu import float_mode


@pytest.mark.parametrize(
    "shape", [(1, 256, 256, 256, 1), (1, 8, 14, 14, 19), (1, 1, 1, 3_000_001, 1)]
)
def test_a_long_float32_sum_stays_accurate(run_each, shape):
    x = np.full(shape, 0.1, "f4")
    x[:, ::2] += np.float32(1000.3)
    exact = x.mean(axis=(1, 2, 3), dtype=float, keepdims=True)
    assert_close(run_each(npl.avg_pool, x, shape[1:-1]), exact)
    squares = np.square(x, dtype=float).mean(axis=(1, 2, 3), keepdims=True)
    assert_close(run_each(npl.global_l2_pool, x), np.sqrt(squares))


@pytest.mark.parametrize("dtype", ["f4", "f8", BFLOAT16])
def test_a_result_that_fits_neither_overflows_nor_underflows(run_each, dtype):
    dtype = run_each.dtype(dtype)
    ends = {"float16": (6e4, 1e-4), "float64": (1.7e308, 1e-300)}.get(dtype.name, (3e38, 1e-36))
    for size in ends:
        x = np.full((1, 12, 19), size, dtype)
        value = x[:, :3].astype(float)
        assert_close(run_each(npl.avg_pool, x, (4,)), value)
        assert_close(run_each(npl.l2_pool, x, (4,)), value)
        x[:, 1::4] = x[:, 2::4] = x[:, 3::4] = 0
        assert_close(run_each(npl.lp_pool, x, 7.5, (4,)), value)


def test_global_means_of_huge_numbers_fit(run_tuned):
    x = np.full((1, 300, 301, 1), -3e38, "f4")
    assert_close(run_tuned(npl.global_avg_pool, x), np.full((1, 1, 1, 1), -3e38))
    assert_close(run_tuned(npl.global_l2_pool, x), np.full((1, 1, 1, 1), 3e38))


def test_infinities_and_nans_stay_in_their_own_windows(run_each):
    x = np.ones((1, 40, 19), "f4")
    x[0, 5], x[0, 20], x[0, 22], x[0, 30] = np.inf, np.inf, -np.inf, np.nan
    axes = reference.windows(x.shape, (5,), 1, 2)
    with np.errstate(invalid="ignore"):
        assert_close(run_each(npl.avg_pool, x, (5,), 1, 2), reference.avg_pool(x, axes))
    assert_close(run_each(npl.l2_pool, x, (5,), 1, 2), reference.power_mean(x, axes, 2))


def test_a_large_p_approaches_the_maximum(run):
    x = random((1, 40, 19))
    largest = abs(x).reshape(1, 10, 4, 19).max(axis=2).astype(float)
    for p in (1e7, 1e300):
        assert_close(run(npl.lp_pool, x, p, (4,)), largest, largest)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_every_16_bit_float_is_read_exactly_and_rounded_to_even(run, dtype):
    x = np.arange(1 << 16, dtype="u2").view(run.dtype(dtype)).reshape(1, -1, 64)
    assert_equal(run(npl.max_pool, x, (1,)), x)
    for factor in (1.5, 0.3):
        with np.errstate(all="ignore"):
            expected = (x.astype("f4") * np.float32(factor)).astype(x.dtype)
        assert_equal(run(npl.avg_pool, x, (1,), then=elementwise.scale(factor)), expected)


@pytest.mark.parametrize("dtype", "bBhHiI")
def test_integer_means_are_exact_at_the_ends_of_the_range(run, dtype):
    info = np.iinfo(dtype)
    x = np.empty((1, 300, 301, 2), dtype)
    x[..., 0], x[..., 1] = info.max, info.min
    x[:, :150] += np.array([-1, 1]).astype(dtype)  # which makes both means true halves
    expected = reference.integer_avg_pool(x, reference.bins(x.shape, (1, 1)))
    assert_equal(run(npl.global_avg_pool, x), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("name", ["max_pool", "avg_pool", "l2_pool"])
def test_quantized_pooling_rounds_once(run, name, dtype, layout):
    x, geometry = random((2, 40, 41, 19), dtype), {"window": (3, 2), "stride": 2, "padding": 1}
    axes, quant = reference.windows(x.shape, **geometry), npl.Quantization(0.1, 100)
    counting = {} if name == "max_pool" else {"count_include_pad": True}
    pool = {"l2_pool": lambda *a, **k: reference.power_mean(*a, 2, **k)}.get(name)
    steps = (pool or getattr(reference, name))(x.astype(float) - 100, axes, **counting)
    for out_quant in (quant, npl.Quantization(0.2, 3), npl.Quantization(0.037, 17)):
        exact = steps * (quant.scale / out_quant.scale)
        rounded = np.trunc(exact + np.copysign(0.5, exact)) + out_quant.zero_point
        y = run.using(layout)(
            getattr(npl, name), x, **geometry, **counting, quant=quant, out_quant=out_quant
        )
        assert_equal(y, reference.saturated(rounded, dtype))


@pytest.mark.only_on("cpu")
def test_the_thread_count_changes_no_bit():
    x = random((1, 64, 96, 97, 3))
    for call in (lambda: npl.global_avg_pool(x), lambda: npl.avg_pool3d(x, 5, 1, "same")):
        results = set()
        for threads in (1, 2, 7):
            with npl.options(threads=threads):
                results.add(call().tobytes())
        assert len(results) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_l2_and_lp_gradients_that_fit_are_right(run_each, dtype, layout):
    run, geometry = run_each.using(layout), ((3,), 2, 1)
    x = of_every_size((40, 11, 3), dtype)
    x[:2, ::3] = 0
    axes = reference.windows(x.shape, *geometry)
    grad = np.random.default_rng(0).permutation(of_every_size((40, 6, 3), dtype, 1))
    expected = reference.exact_power_mean_grad(x, grad, axes, 2)
    assert_close_where_it_fits(run(npl.l2_pool_grad, x, grad, *geometry), *expected)
    for p in (1, 1.125, 7.5):
        expected = reference.exact_power_mean_grad(x, grad, axes, p, divisor_override=1)
        assert_close_where_it_fits(run(npl.lp_pool_grad, x, grad, p, *geometry), *expected)


@pytest.mark.parametrize("p", [1e4, 1e7, 1e300])
def test_the_gradient_of_a_large_p_is_shared_among_the_maxima(run, p):
    x = np.tile(np.float32([[3, 0, -3, 0, 1], [1, 9, 7, 9, 2]]).reshape(2, 5, 1), 19)
    dx = run(npl.lp_pool_grad, x, np.ones((2, 1, 19), "f4"), p, (3,), dilation=2)
    half = 0.5 ** (1 - 1 / p)
    assert_close(dx[..., 18], np.array([[half, 0, -half, 0, 0], [0, 0, 1, 0, 0]]))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
def test_the_manuals_mapping_gives_tflites_mean(run, dtype):
    x = random((2, 40, 41, 19), dtype)
    axes, info = reference.windows(x.shape, (2, 3), 2, "same"), np.iinfo(dtype)
    expected = reference.tflite_average_pool(x, axes, info.min, info.max)
    assert_equal(run(npl.avg_pool, x, (2, 3), 2, "same"), expected)
    activated = run(npl.avg_pool, x, (2, 3), 2, "same", then=elementwise.clamp(3, 120))
    assert_equal(activated, reference.tflite_average_pool(x, axes, 3, 120))


# Flushing to zero, and rounding upward.
ODD_MODES = [0x9FC0, 0x5F80] if "x86" in binding.get_process_triple() else [1 << 24, 1 << 22]


@pytest.mark.parametrize("mode", ODD_MODES, ids=hex)
def test_the_threads_float_mode_changes_no_bit_and_is_kept(backend, mode, tmp_path):
    code = """
        import hashlib, sys
        import numpy as np, numba_pool as npl
        from numba_pool.backends.cpu import float_mode

        tiny = np.random.default_rng(0).integers(1, 1 << 24, (8, 4096, 64), "i4").view("f4")
        ordinary = tiny.view("i4").astype("f4")
        steps = [npl.elementwise.scale(1e-40), npl.elementwise.apply(lambda v: v * 0.7 + 1e-41)]

        @npl.kernel
        def fill(i, y, number):
            y[i] = number + 1e-41

        mode = int(sys.argv[2])
        if mode:
            float_mode.swap(mode)  # before any other thread starts, so that they inherit it
        tiny, ordinary = npl.to_device(tiny, sys.argv[1]), npl.to_device(ordinary, sys.argv[1])
        filled = npl.to_device(np.zeros(4, "f4"), sys.argv[1])
        npl.parallel_for(fill, 4, filled, 1e-40).wait()
        for _ in range(2):
            with npl.options(threads=3):
                for y in (
                    filled,
                    npl.avg_pool(tiny, (3,)),
                    npl.avg_pool(ordinary, (3,), then=steps),
                    npl.local_response_norm(ordinary[:1], 3, alpha=0.7),
                    npl.space_to_batch(tiny, [2], 1, pad_value=1e-40),
                ):
                    print(hashlib.sha256(npl.to_numpy(y)).hexdigest())
            assert float_mode.is_default() == (not mode)
    """
    script = tmp_path / "script.py"  # kernels need their source in a file
    script.write_text(textwrap.dedent(code))
    odd, default = (
        python(f"import runpy; runpy.run_path({str(script)!r})", backend, m) for m in (mode, 0)
    )
    assert odd.split() == default.split()


@pytest.mark.only_on("cpu")
def test_the_float_mode_is_set_and_restored_on_arm():
    kind = ir.FunctionType(ir.VoidType(), [])
    text = float_mode.entry_point("entry", "body", kind, float_mode.REGISTERS["aarch64"])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    assembly = machine.emit_assembly(binding.parse_assembly(text))
    assert re.search(r"(?s)mrs\s+(x\d+), FPCR.*msr\s+FPCR, xzr.*body.*msr\s+FPCR, \1", assembly)
