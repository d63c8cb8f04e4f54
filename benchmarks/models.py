"""Whole training steps in PyTorch: plain, under `enable()` and after `convert`.

python benchmarks/models.py cpu
python benchmarks/models.py cuda --batch 8
"""

import argparse
import contextlib
import copy
import functools
import statistics

import timm
import torch
import torchvision.models as vision
from tables import head, line, milliseconds
from timing import within
from torch import nn
from torch.nn import functional

import numba_pool.torch


class SoftClDice(nn.Module):
    """The loss of Shit et al. (CVPR 2021), which compares soft skeletons made of max pools."""

    def skeleton(self, image, rounds=5):
        def erode(x):
            windows = [(3, 1, 1), (1, 3, 1), (1, 1, 3)]
            lows = [-functional.max_pool3d(-x, w, 1, [n // 2 for n in w]) for w in windows]
            return functools.reduce(torch.minimum, lows)

        found = torch.zeros_like(image)
        for _ in range(rounds + 1):
            eroded = erode(image)
            ridge = (image - functional.max_pool3d(eroded, 3, 1, 1)).relu()
            found, image = found + (ridge - found * ridge).relu(), eroded
        return found

    def forward(self, x):
        guess, truth = x[:, :1].sigmoid(), (x[:, 1:] > 0).to(x.dtype).detach()
        precision, recall = (
            ((bones * body).sum() + 1) / (bones.sum() + 1)
            for bones, body in [(self.skeleton(guess), truth), (self.skeleton(truth), guess)]
        )
        return 1 - 2 * precision * recall / (precision + recall)


class Ssim(nn.Module):
    """One less the structural similarity of Wang et al. (2004), in boxes of 7 voxels a side."""

    def forward(self, x):
        a, b = x[:, :1].sigmoid(), x[:, 1:].sigmoid().detach()
        mean_a, mean_b, aa, bb, ab = (
            functional.avg_pool3d(it, 7, 1) for it in (a, b, a * a, b * b, a * b)
        )
        cross, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        light = (2 * cross + 1e-4) / (squares + 1e-4)
        return 1 - (light * (2 * (ab - cross) + 9e-4) / (aa + bb - squares + 9e-4)).mean()


BARE = {"aux_logits": False, "init_weights": False, "dropout": 0}
# A model, one sample's shape, and the batches for a CPU and for a GPU.
MODELS = {
    "GoogLeNet": (lambda: vision.googlenet(**BARE), (3, 224, 224), 8, 256),
    "Inception-v3": (lambda: vision.inception_v3(**BARE), (3, 299, 299), 4, 256),
    "ResNet-50": (vision.resnet50, (3, 224, 224), 4, 256),
    "DenseNet-121": (vision.densenet121, (3, 224, 224), 4, 256),
    "S3D": (lambda: vision.video.s3d(dropout=0), (3, 16, 224, 224), 1, 32),
    "PoolFormer-S12": (lambda: timm.create_model("poolformer_s12"), (3, 224, 224), 8, 256),
}
LOSSES = {
    "soft clDice": (SoftClDice, (2, 64, 64, 64), 2, 128),
    "3-D SSIM": (Ssim, (2, 64, 64, 64), 2, 128),
}


def trainer(model, x, context):
    """A function that takes one step, and returns the output and the gradients."""
    weights = list(model.parameters()) or [x.requires_grad_()]
    optimizer = torch.optim.SGD(weights, lr=0.0, momentum=0.9)  # so that all steps are alike

    def step():
        optimizer.zero_grad()
        y = model(x)
        y.float().square().mean().backward()
        optimizer.step()
        return y.detach(), [w.grad for w in weights]

    return step, context


def timed(step, context, device):
    """A GPU takes several steps, as in a training loop, where the host runs ahead of it."""
    warming, steps = (1, 4) if device == "cuda" else (0, 1)
    return within(context, step, torch.get_device_module(device).synchronize, warming, steps)


def ways(model, x):
    return [
        trainer(model, x.clone(), contextlib.nullcontext),
        trainer(copy.deepcopy(model), x.clone(), numba_pool.torch.enable),
        trainer(numba_pool.torch.convert(copy.deepcopy(model)), x.clone(), contextlib.nullcontext),
    ]


def check(model, x):
    """In float64. In narrower types, a mean's last bit flips a ReLU or a maximum further on.

    The reference has channels first. With channels last, torch's CUDA gradient of a padded mean
    is wrong before 2.14.
    """
    model, x, outcomes = copy.deepcopy(model).double(), x.double(), []
    plain = copy.deepcopy(model).to(memory_format=torch.contiguous_format)
    reference = trainer(plain, x.contiguous().clone(), contextlib.nullcontext)
    for step, context in [reference, *ways(model, x)[1:]]:
        with context():
            y, grads = step()
        outcomes.append((y, torch.cat([grad.flatten() for grad in grads])))
    for outcome in outcomes[1:]:
        for found, expected in zip(outcome, outcomes[0], strict=True):
            assert (found - expected).norm() <= 1e-6 * expected.norm()


def measure(make, shape, batch, options):
    """Plain torch's time, and the speed-ups. Each is the median over rounds of a round's ratio."""
    torch.manual_seed(0)
    model, x = make().to(options.device), torch.randn(batch, *shape, device=options.device)
    if options.layout == "last":
        last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=last), x.contiguous(memory_format=last)
    check(model, x[:2])
    dtype = torch.bfloat16 if options.device == "cuda" else torch.float32
    steps, rounds = ways(model.to(dtype), x.to(dtype)), []
    for turn in range(options.rounds + 2):
        order = [(turn + n) % 3 for n in range(3)]
        times = {n: timed(*steps[n], options.device) for n in order}
        rounds.append([times[0], times[0] / times[1], times[0] / times[2]])
    return [statistics.median(column) for column in zip(*rounds[2:], strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--layout", choices=["first", "last"], default="last")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", choices=MODELS | LOSSES, default=MODELS | LOSSES)
    options, gains = parser.parse_args(), []
    head("", "batch", "torch, ms", "`enable()`", "`convert`")
    for name in options.only:
        make, shape, *batches = (MODELS | LOSSES)[name]
        batch = options.batch or batches[options.device == "cuda"]
        seconds, *gain = measure(make, shape, batch, options)
        line(name, str(batch), milliseconds(seconds), *(f"{ratio:.2f}" for ratio in gain))
        gains += [gain] * (name in MODELS)
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*gains, strict=True)]
    if gains:
        line("geometric mean of the models", "", "", *means)


if __name__ == "__main__":
    main()
