"""`enable()` and the layers give what torch gives."""

import itertools
import subprocess
import sys
import threading

import pytest
import torch
from support import python
from torch import func
from torch.nn import functional as theirs
from torch.testing import assert_close
from torch_layers import (
    LAYERS,
    counts,
    each_entry,
    each_layer,
    input_for,
    laid_out,
    layer,
    outcome,
    random_tensor,
    rank_of,
)

import numba_pool.torch as ours
from numba_pool.backends import cache

pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.usefixtures("torch_afresh")]
at_any_size = pytest.mark.usefixtures("ours_at_any_size")
each_pool = pytest.mark.parametrize("name", [name for name in LAYERS if "pool" in name])


def assert_same(found, expected, values=None):
    assert_close(found, values or expected, equal_nan=True, check_device=values is None)
    for pair in zip(found, expected, strict=True):
        steps = [[s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1] for t in pair]
        assert steps[0] == steps[1]


@at_any_size
@each_entry
@each_pool
def test_results_and_gradients_are_torchs(backend, name, library, context):
    x = input_for(name, backend)
    for given in x, laid_out(x, True), x[0], x.flatten()[1:][: x[:1].numel()].view_as(x[:1]):
        expected, values = (outcome(theirs, name, t, *LAYERS[name]) for t in (given, given.cpu()))
        with context():
            assert_same(outcome(library, name, given, *LAYERS[name]), expected, values)
        assert counts() == (2, 0)


@at_any_size
@each_entry
@pytest.mark.parametrize(
    ("name", "shape", "is_last", "arguments"),
    [
        ("max_pool2d", (1, 2, 7, 6), False, (3, 2, 1)),
        ("max_pool2d", (2, 8, 33, 37), False, (3, 1, 1)),
        ("max_pool2d", (2, 8, 33, 37), False, (2, 2, 0, 1, True)),
        ("max_pool2d", (2, 3, 53, 57), True, ((2, 3), (1, 2), 1, 2, True)),
        ("max_pool2d", (2, 19, 23, 21), True, (3, 2, 1, 1, True)),
        ("max_pool2d", (2, 8, 33, 37), False, (11, 1, 5)),
        ("max_pool3d", (2, 3, 13, 14, 35), False, (3, 1, 1)),
        ("max_pool1d", (4, 40, 111), False, (111,)),
        ("adaptive_max_pool2d", (2, 8, 33, 47), False, ((4, 3),)),
    ],
)
def test_ties_and_nans_pick_torchs_winner(
    backend, name, shape, is_last, arguments, library, context
):
    values = torch.tensor([0.0, -0.0, -1.0, -torch.inf, -torch.inf] * 5 + [1.0, torch.nan])
    picks = torch.randint(len(values), shape, generator=torch.Generator().manual_seed(0))
    x = laid_out(values[picks], is_last)
    x[:, 0], x[:, 1] = -torch.inf, x[:, 1].nan_to_num(0).clamp(max=0)
    for keywords in {}, {"return_indices": True}:
        expected = outcome(theirs, name, x, *arguments, **keywords)
        with context():
            found = outcome(library, name, x.to(backend), *arguments, **keywords)
        assert_close(found, expected, equal_nan=True, check_device=False, atol=1e-4, rtol=0)
    assert counts()[1] == 0


@at_any_size
@each_entry
@pytest.mark.parametrize("is_last", [False, True])
def test_bfloat16_sums_are_rounded_once(backend, is_last, library, context):
    x = laid_out(random_tensor(backend, 2, 16, 24, 25).bfloat16(), is_last)
    for name in "max_pool2d", "avg_pool2d":
        wide = x.float().contiguous().requires_grad_()
        y = getattr(theirs, name)(wide, 3, 1, 1)
        grad = random_tensor(backend, *y.shape, seed=1).bfloat16().float()
        expected = [t.bfloat16() for t in (y, *torch.autograd.grad(y, wide, grad))]
        with context():
            assert_close(outcome(library, name, x, 3, 1, 1), expected)


@at_any_size
@each_entry
@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f.avg_pool2d((x * 9).long().cpu(), 2),
        lambda f, x: f.max_pool2d((x * 9).int().cpu(), 2),
        lambda f, x: f.avg_pool2d(x, 2, divisor_override=-3),
        lambda f, x: f.adaptive_avg_pool2d(x, (0, 2)),
        lambda f, x: f.max_pool2d(x[:0], 2),
        lambda f, x: f.max_pool2d(x[..., :1], 2, 1, 1, 2),
    ],
)
def test_what_only_torch_accepts_goes_to_torch(backend, call, library, context):
    x = random_tensor(backend, 2, 3, 4, 4)
    expected = call(theirs, x)
    with context():
        assert_close(call(library, x), expected)
    assert counts() == (0, 1)


@at_any_size
@pytest.mark.parametrize(
    "call",
    [
        lambda x: theirs.max_pool2d(x, 2, 2, 2),
        lambda x: theirs.max_pool2d(x, 9),
        lambda x: theirs.max_pool2d(x, (2, 2, 2)),
        lambda x: theirs.avg_pool2d(x[0, 0], 2),
        lambda x: theirs.avg_pool2d(x, 2, divisor_override=0),
        lambda x: theirs.avg_pool3d(x, 4, 1, 1),
        lambda x: torch.ops.aten.avg_pool2d_backward(x, x, [2], [2], [0], False, True, None),
    ],
)
def test_errors_are_torchs_under_enable(backend, call):
    x = random_tensor(backend, 2, 3, 4, 4)
    with pytest.raises((RuntimeError, IndexError)) as expected:
        call(x)
    with ours.enable(), pytest.raises(expected.type) as found:
        call(x)
    assert str(found.value) == str(expected.value)


def test_the_layers_run_what_torch_refuses_at_any_size(backend):
    x = random_tensor(backend, 1, 2, 4, 4, 4)
    padded = theirs.pad(x, [2] * 6, value=-torch.inf)
    assert_close(ours.max_pool3d(x, 3, 1, 2), theirs.max_pool3d(padded, 3, 1))
    assert_close(ours.avg_pool3d(x.half(), 2), theirs.avg_pool3d(x.half().float(), 2).half())
    assert ours.avg_pool1d(torch.tensor([[1, 2]], dtype=torch.uint8).to(backend), 2).item() == 2
    with pytest.raises(ValueError, match="leaves no output"):
        ours.max_pool3d(x, 5)


@at_any_size
@each_layer
def test_transforms_are_unchanged(backend, name):
    x, f = input_for(name, backend), layer(theirs, name)

    def uses():
        return [
            func.grad(lambda x: f(x).sin().sum())(x),
            func.jvp(f, (x,), (x.cos(),)),
            func.vmap(f)(torch.stack([x, -x])),
            func.jacrev(f)(x[:1]),
            func.hessian(lambda x: f(x).sin().sum())(x[:1, :1]),
            torch.autograd.functional.jacobian(f, x[:1], vectorize=True),
            torch.inference_mode()(f)(x),
        ]

    expected = uses()
    with ours.enable():
        assert_close(uses(), expected)
    assert counts()[0] >= len(expected)


@at_any_size
def test_compiled_functions_and_graph_breaks(backend):
    def loss(x):
        y = theirs.avg_pool3d(theirs.max_pool3d(x, 3, 1, 1), 2)
        torch._dynamo.graph_break()
        return theirs.max_pool1d(y.flatten(2).detach(), 2).sum() + y.sin().sum()

    x = laid_out(random_tensor(backend, 2, 3, 4, 4, 4), True).requires_grad_()
    torch.compiler.reset()
    expected = loss(x), torch.autograd.grad(loss(x), x)
    with ours.enable():
        found = torch.compile(loss, backend="aot_eager")(x)
        assert_close((found, torch.autograd.grad(found, x)), expected)
    assert counts()[0] >= 4


@at_any_size
def test_enable_nests_and_reaches_other_threads(backend):
    x = random_tensor(backend, 2, 3, 4, 4)
    with ours.enable():
        with ours.enable():
            pass
        thread = threading.Thread(target=theirs.max_pool2d, args=(x, 2))
        thread.start()
        thread.join()
    theirs.max_pool2d(x, 2)
    assert counts() == (1, 0)


def test_importing_changes_nothing_and_disable_restores_torch():
    program = """
import torch
def tables():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    return [torch._C._dispatch_dump_table(name) for name in sorted(names) if "pool" in name]
before = tables()
import numba_pool.torch
assert tables() == before
numba_pool.torch.enable()
assert tables() != before
numba_pool.torch.disable()
assert tables() == before
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and "Overriding" not in done.stderr, done.stderr


@pytest.mark.posix
@pytest.mark.only_on("cpu")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    program = """
        import multiprocessing, numpy as np, torch, numba_pool.torch as ours
        torch.set_num_threads(2)
        x = torch.from_numpy(np.ones((4, 8, 256, 256), "f4"))
        def work():
            return ours.avg_pool2d(x, 2).numpy().mean()
        work()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work).get(100), ours.report()["avg_pool2d"]["ours"])
    """
    assert python(program) == "1.0 1"


@at_any_size
@each_entry
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("name", ["adaptive_avg_pool3d", "adaptive_max_pool3d", "max_pool1d"])
def test_a_new_size_compiles_nothing(backend, name, is_last, library, context):
    sizes = itertools.product([24, 25, 32, 48], [25, 27, 48], [29, 30, 36])
    lengths = [[n] for n in (130, 131, 200, 256, 257, 1000, 3000)]
    for turn, size in enumerate(sizes if rank_of(name) == 3 else lengths):
        x = laid_out(torch.zeros(8 // rank_of(name), 16, *size, device=backend), is_last)
        with context():
            outcome(library, name, x, (2, 3, 3) if "3d" in name else size)
        if turn == 0:
            kernels = len(cache._by_signature)
    assert len(cache._by_signature) == kernels


@pytest.mark.only_on("cuda")
@each_entry
@each_pool
def test_deterministic_mode_runs_what_torch_refuses(backend, name, library, context):
    x = input_for(name, backend)
    expected = outcome(theirs, name, x, *LAYERS[name])
    torch.use_deterministic_algorithms(True)
    with context():
        assert_same(outcome(library, name, x, *LAYERS[name]), expected)
