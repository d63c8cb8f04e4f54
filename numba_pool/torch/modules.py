"""The layers. Each is torch's own, with another `forward`."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from torch import Tensor, nn

from . import functional

Model = TypeVar("Model", bound=nn.Module)


class _Layer:
    """Calls a functional form, whose parameters are named like the layer's attributes."""

    _function: Any
    _settings: tuple[str, ...]

    def __init_subclass__(cls, function: Any = None) -> None:
        if function is not None:
            cls._function = staticmethod(function)
            cls._settings = tuple(inspect.signature(function).parameters)[1:]

    def forward(self, input: Tensor) -> Any:
        return self._function(input, *[getattr(self, name) for name in self._settings])


class MaxPool1d(_Layer, nn.MaxPool1d, function=functional.max_pool1d):
    """As `torch.nn.MaxPool1d`."""


class MaxPool2d(_Layer, nn.MaxPool2d, function=functional.max_pool2d):
    """As `torch.nn.MaxPool2d`."""


class MaxPool3d(_Layer, nn.MaxPool3d, function=functional.max_pool3d):
    """As `torch.nn.MaxPool3d`."""


class AvgPool1d(_Layer, nn.AvgPool1d, function=functional.avg_pool1d):
    """As `torch.nn.AvgPool1d`."""


class AvgPool2d(_Layer, nn.AvgPool2d, function=functional.avg_pool2d):
    """As `torch.nn.AvgPool2d`."""


class AvgPool3d(_Layer, nn.AvgPool3d, function=functional.avg_pool3d):
    """As `torch.nn.AvgPool3d`."""


class AdaptiveMaxPool1d(_Layer, nn.AdaptiveMaxPool1d, function=functional.adaptive_max_pool1d):
    """As `torch.nn.AdaptiveMaxPool1d`."""


class AdaptiveMaxPool2d(_Layer, nn.AdaptiveMaxPool2d, function=functional.adaptive_max_pool2d):
    """As `torch.nn.AdaptiveMaxPool2d`."""


class AdaptiveMaxPool3d(_Layer, nn.AdaptiveMaxPool3d, function=functional.adaptive_max_pool3d):
    """As `torch.nn.AdaptiveMaxPool3d`."""


class AdaptiveAvgPool1d(_Layer, nn.AdaptiveAvgPool1d, function=functional.adaptive_avg_pool1d):
    """As `torch.nn.AdaptiveAvgPool1d`."""


class AdaptiveAvgPool2d(_Layer, nn.AdaptiveAvgPool2d, function=functional.adaptive_avg_pool2d):
    """As `torch.nn.AdaptiveAvgPool2d`."""


class AdaptiveAvgPool3d(_Layer, nn.AdaptiveAvgPool3d, function=functional.adaptive_avg_pool3d):
    """As `torch.nn.AdaptiveAvgPool3d`."""


class LocalResponseNorm(_Layer, nn.LocalResponseNorm, function=functional.local_response_norm):
    """As `torch.nn.LocalResponseNorm`."""


_REPLACEMENTS = {layer.__bases__[1]: layer for layer in _Layer.__subclasses__()}


def convert(model: Model) -> Model:
    """Swap torch's pooling and LRN layers for these, in place, and return the model.

    Hooks and shared layers stay as they are. So do subclasses, which may have their own `forward`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]  # type: ignore[assignment]
    return model
