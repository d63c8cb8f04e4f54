"""Train a small 3-D network twice under torch's deterministic mode, and compare the runs.

On CUDA, torch's own 3-D average pooling refuses to run its backward pass in that mode.
"""

import hashlib
import os

import torch
from torch import nn

import numba_pool.torch

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS needs it to be repeatable


def network():
    return nn.Sequential(
        nn.Conv3d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool3d(3, 2, 1), nn.LocalResponseNorm(3),
        nn.Conv3d(8, 16, 3, padding=1), nn.ReLU(), nn.AvgPool3d(3, 2, 1),
        nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, 3),
    )  # fmt: skip


def batch(size=24):
    """Noisy cubes, each with a bright sheet across one axis. That axis is the label."""
    cubes, labels = torch.randn(size, 1, 16, 16, 16) * 0.3, torch.arange(size) % 3
    for cube, axis in zip(cubes, labels.tolist(), strict=True):
        cube.select(axis + 1, int(torch.randint(2, 14, ()))).add_(2)
    return cubes, labels


def train(device, steps=40, convert=numba_pool.torch.convert):
    """The loss at each step, and a digest of the final weights."""
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    model, losses = convert(network()).to(device), []
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        cubes, labels = (tensor.to(device) for tensor in batch())
        loss = nn.functional.cross_entropy(model(cubes), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()
    return losses, hashlib.sha256(weights).hexdigest()[:16]


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    runs = [train(device) for _ in range(2)]
    for losses, digest in runs:
        print(f"{device}: loss {losses[0]:.6f} to {losses[-1]:.6f}, weights {digest}")
    assert runs[0] == runs[1]
    try:
        train(device, 1, convert=lambda model: model)
    except RuntimeError as error:
        print(f"With torch's own layers: {str(error).split(',')[0]}")
