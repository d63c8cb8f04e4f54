"""Other libraries' calls for a row. Each takes and returns the row's own layout.

A function gives None for a row that its library does not serve.
"""

import math
import os

import numpy as np

THREADS = len(os.sched_getaffinity(0))


def to_first(rank):
    return 0, rank - 1, *range(1, rank - 1)


def to_last(rank):
    return 0, *range(2, rank), 1


def blocked(row, x, pad, permute):
    """Space-to-batch over two axes, for any array library."""
    spatial = 1 + row.first
    widths = [(0, 0)] * spatial + [tuple(p) for p in row.paddings] + [(0, 0)] * (not row.first)
    x = pad(x, widths)
    rows, cols = ((n // b, b) for n, b in zip(x.shape[spatial:], row.block, strict=False))
    x = x.reshape(*x.shape[:spatial], *rows, *cols, *x.shape[spatial + 2 :])
    offsets = spatial + 1, spatial + 3
    x = permute(x, (*offsets, *(axis for axis in range(6) if axis not in offsets)))
    return x.reshape(-1, *x.shape[3:])


def rounded_means(row, wide):
    """The block means of a volume of integers, for any array library."""
    window = row.window[::-1] if row.first else row.window
    split = [part for n, k in zip(wide.shape, window, strict=True) for part in (n // k, k)]
    return (
        wide.reshape(split).sum((1, 3, 5), dtype=wide.dtype) + math.prod(window) // 2
    ) // math.prod(window)


def _torch_forward(row):
    import torch
    from torch.nn import functional

    def forward(x):
        if row.op == "space_to_batch":
            return blocked(row, x, lambda x, w: functional.pad(x, sum(w[::-1], ())), torch.permute)
        if row.op == "downsample":
            y = rounded_means(row, x.to(torch.int32)).to(x.dtype)
            return y.permute(2, 1, 0) if row.first else y
        x = x if row.first else x.permute(to_first(x.ndim))  # torch's channels_last format
        if row.op == "lrn":
            y = functional.local_response_norm(x, row.size)
        else:
            y = getattr(functional, f"{row.op}_pool{x.ndim - 2}d")(
                x, row.window, row.stride, row.pad
            )
        return y if row.first else y.permute(to_last(x.ndim))

    return forward


def torch_eager(row, x, grad, compile=lambda function: function):
    import torch

    x, forward = torch.as_tensor(x), compile(_torch_forward(row))
    if grad is None:
        return lambda: forward(x)
    x, grad = x.detach().requires_grad_(), torch.as_tensor(grad)
    return lambda: torch.autograd.grad(forward(x), x, grad)[0]


def torch_compiled(row, x, grad):
    import torch

    if row.op == "lrn" and not row.first and not isinstance(x, np.ndarray):
        return None  # torch 2.11 compiles this to a CUDA kernel that reads out of bounds
    torch.compiler.reset()
    return torch_eager(row, x, grad, lambda function: torch.compile(function, dynamic=False))


def jax_jitted(row, x, grad):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from jax import numpy as jnp

    def windows(x, start, combine, window, stride, pad):
        def full(per_axis, other):
            return (other, other, *per_axis) if row.first else (other, *per_axis, other)

        return jax.lax.reduce_window(
            x, start, combine, full(window, 1), full(stride, 1), full([(p, p) for p in pad], (0, 0))
        )

    def forward(x):
        if row.op == "space_to_batch":
            return blocked(row, x, jnp.pad, jnp.transpose)
        if row.op == "downsample":
            return rounded_means(row, x.astype(jnp.int32)).astype(x.dtype)
        if row.op == "max":
            return windows(x, -jnp.inf, jax.lax.max, row.window, row.stride, row.pad)
        wide = x.astype(jnp.float32)
        if row.op == "avg":
            sums = windows(wide, 0.0, jax.lax.add, row.window, row.stride, row.pad)
            return (sums / math.prod(row.window)).astype(x.dtype)
        window = (1, row.size, 1, 1) if row.first else (1, 1, 1, row.size)
        squares = jax.lax.reduce_window(wide * wide, 0.0, jax.lax.add, window, (1,) * 4, "SAME")
        return (wide * (1 + 1e-4 / row.size * squares) ** -0.75).astype(x.dtype)

    def both(x, grad):
        y, pull_back = jax.vjp(forward, x)
        return *pull_back(grad), y

    arguments = [jnp.from_dlpack(array) for array in (x, grad) if array is not None]
    jitted = jax.jit(both if row.train else lambda x: (forward(x),))
    return lambda: jitted(*arguments)[0]


def _onnx_model(row):
    from onnx import TensorProto, helper

    if row.train or row.op not in ("max", "avg", "lrn"):
        return None
    pooling = {"kernel_shape": row.window, "strides": row.stride, "pads": [*row.pad, *row.pad]}
    step = {
        "max": ("MaxPool", pooling),
        "avg": ("AveragePool", pooling | {"count_include_pad": 1}),
        "lrn": ("LRN", {"size": row.size}),
    }[row.op]
    if row.op == "avg" and tuple(row.window) == row.shape[1 + row.first :][: len(row.window)]:
        step = "GlobalAveragePool", {}
    steps, rank = [step], len(row.shape)
    if not row.first:  # ONNX has one layout. A runtime is free to fold these away.
        steps = [
            ("Transpose", {"perm": to_first(rank)}),
            step,
            ("Transpose", {"perm": to_last(rank)}),
        ]
    nodes = [
        helper.make_node(op, [f"v{n}"], [f"v{n + 1}"], **given)
        for n, (op, given) in enumerate(steps)
    ]
    x, y = (
        helper.make_tensor_value_info(f"v{n}", TensorProto.FLOAT, s)
        for n, s in ((0, row.shape), (len(steps), None))
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(
        helper.make_graph(nodes, "row", [x], [y]), opset_imports=opsets, ir_version=8
    )
    return model.SerializeToString()


def onnx_runtime(row, x, grad):
    import onnxruntime

    if (model := _onnx_model(row)) is None:
        return None
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"v0": x})[0]


def open_vino(row, x, grad):
    import openvino

    if (model := _onnx_model(row)) is None:
        return None
    settings = {
        "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS, "ENABLE_HYPER_THREADING": True,
    }  # fmt: skip
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def tiny_brain(row, x, grad):
    import tinybrain

    if row.op != "downsample":
        return None
    factors = tuple(row.window if row.first else row.window[::-1])  # it wants Fortran order

    def call():
        y = tinybrain.downsample_with_averaging(x.T, factors)[0]
        return y if row.first else y.T

    return call


def num_py(row, x, grad):
    return (lambda: blocked(row, x, np.pad, np.transpose)) if row.op == "space_to_batch" else None


ON_CPU = {
    "torch": torch_eager, "torch.compile": torch_compiled, "ONNX Runtime": onnx_runtime,
    "OpenVINO": open_vino, "tinybrain": tiny_brain, "NumPy": num_py,
}  # fmt: skip
ON_CUDA = {"torch": torch_eager, "torch.compile": torch_compiled, "JAX": jax_jitted}
