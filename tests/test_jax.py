"""JAX arrays give JAX arrays, on the CPU and on a GPU."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from foreign import OnlyDlpack, X, Y, double, pool
from support import BFLOAT16, assert_equal, python, random

import numba_pool as npl
from numba_pool.backends import wrap
from numba_pool.runtime.copying import usable

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # other tests need the GPU too
pytestmark = pytest.mark.only_on("cpu", "cuda")


@pytest.fixture
def put(backend):
    return lambda array: jax.device_put(array, jax.devices(backend)[0])


def assert_same(actual, expected, like):
    assert isinstance(actual, jax.Array) and actual.devices() == like.devices()
    assert_equal(np.asarray(actual), expected)


@pytest.mark.parametrize("dtype", ["f4", "f2", BFLOAT16, "i1"], ids=str)
def test_a_jax_array_gives_a_jax_array(put, dtype):
    host = random(X.shape, dtype)
    x = put(host)
    assert_same(pool(x), pool(host), x)
    assert_same(pool(x[:0]), pool(host[:0]), x)
    assert_equal(npl.to_numpy(x), host)
    assert_equal(npl.to_numpy(pool(OnlyDlpack(x))), pool(host))


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")  # JAX narrows them as it goes on
def test_indices_keep_their_64_bits_and_can_be_used(put):
    x = put(X)
    (y, indices), (_, expected) = pool(x, return_indices=True), pool(X, return_indices=True)
    assert_same(indices, expected, x)
    assert (indices + 1 == expected + 1).all()
    assert_same(npl.max_unpool(y, indices, X.shape), npl.max_unpool(Y, expected, X.shape), x)


def test_scratch_operands_and_layouts(put):
    ones = np.ones((2, 256, 256, 4), "f4")
    x = put(ones)
    assert_same(npl.global_avg_pool(x), npl.global_avg_pool(ones), x)
    assert_same(pool(put(X), then=npl.elementwise.add(put(Y))), 2 * Y, x)
    assert_same(pool(put(X.transpose(0, 3, 1, 2)), layout="NCHW"), Y.transpose(0, 3, 1, 2), x)
    assert_same(npl.from_sliced(npl.to_sliced(put(X))), X, x)
    assert_same(npl.space_to_batch(put(X), put(np.array([2, 2]))), npl.space_to_batch(X, (2, 2)), x)


def test_a_result_in_another_memory_order(put):
    x = put(X)
    assert_same(usable(wrap(x, "x"), (0, 3, 1, 2)).result(), X, x)


def test_results_share_no_memory(put):
    results = [npl.max_pool(put(np.full((1, 2, 1), n, "f4")), (2,)) for n in range(4)]
    assert [result.item() for result in results] == [0, 1, 2, 3]


def test_pending_and_temporary_inputs(put, backend):
    ones = put(np.ones((4096 if backend == "cuda" else 256,) * 2, "f4"))

    @jax.jit
    def slowly_filled(a, value):
        a = jax.lax.fori_loop(0, 20, lambda _, a: a @ a / len(a), a, unroll=True)
        return (a * value).reshape(1, *a.shape, 1)

    results = []
    for value in range(1, 6):
        results.append(npl.max_pool(slowly_filled(ones, value), (2, 2)))
        slowly_filled(ones, -1)  # would take the temporary's memory
    assert [(y.min(), y.max()) for y in results] == [(n, n) for n in range(1, 6)]


def test_inputs_and_results_can_be_donated_at_once(put):
    negated = jax.jit(jnp.negative, donate_argnums=0)
    x = put(X) + 0
    y = pool(x)
    assert_same(negated(x), -X, y)
    assert_equal(np.asarray(negated(y)), -Y)
    with pytest.raises(ValueError, match="deleted or donated"):
        pool(x)


def test_a_jax_array_is_never_written(put):
    x, y = put(X), put(np.zeros_like(X))
    with pytest.raises(ValueError, match="out must be writable"):
        npl.max_pool(x, (1, 1), out=y)
    with pytest.raises(ValueError, match="writes argument 2, which is read-only"):
        npl.parallel_for(double, X.size, x, y)
    assert not y.any()


def test_tracers_and_keys_are_refused(put):
    x = put(X)
    for transformed in jax.jit(pool), jax.vmap(pool), jax.grad(lambda x: pool(x).sum()):
        with pytest.raises(TypeError, match="JAX tracer"):
            transformed(x)
    with pytest.raises(TypeError, match="NumPy lacks"):
        pool(jax.random.key(0))
    assert_equal(np.asarray(jax.jit(lambda: pool(x) * 2)()), 2 * Y)


@pytest.mark.only_on("cpu")
def test_several_devices():
    code = """
        import jax, numpy as np, pytest, numba_pool as npl
        x = np.ones((2, 4, 1), "f4")
        second = jax.devices()[1]
        assert npl.max_pool(jax.device_put(x, second), (2,)).devices() == {second}
        mesh = jax.sharding.Mesh(jax.devices(), "n")
        x = jax.device_put(x, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("n")))
        with pytest.raises(ValueError, match="sharded over 2 devices"):
            npl.max_pool(x, (2,))
    """
    python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=2)
