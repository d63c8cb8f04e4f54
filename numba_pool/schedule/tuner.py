"""Timing lane counts and work-group sizes on the device, and remembering the best."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from ..backends.base import Array
from ..runtime.calls import forget_plans, intercept
from ..runtime.planner import Tuning
from ..runtime.plans import Plan, keep_tuning
from ..runtime.untraced import untraced

_SECONDS_EACH = 0.05
_WORTHWHILE = 0.97  # a choice must beat the one before by more than the noise


@untraced
def tune(operator: Callable[..., object], *arguments: object, **keywords: object) -> Tuning:
    """Time a call in several forms, and use the fastest for its size class from now on.

    The choice is kept in the cache folder. It never changes the bits of a result.
    """
    prepared, inputs = intercept(operator, arguments, keywords)
    given = prepared.arrays(inputs)
    device = given[0].device

    def plan_for(tuning: Tuning) -> Plan:
        return Plan(prepared.operation, prepared.steps, given, (), tuning)

    default = plan_for(Tuning())
    best, best_time = Tuning(), _seconds(default, given)
    choices = {
        "lanes": device.profile.tuned_lanes,
        "group": device.group_sizes,
    }
    for name, values in choices.items():
        for candidate in [replace(best, **{name: value}) for value in values]:
            if (seconds := _seconds(plan_for(candidate), given)) < _WORTHWHILE * best_time:
                best, best_time = candidate, seconds
    keep_tuning(default.size_class, best)
    forget_plans()
    return best


def _seconds(plan: Plan, given: list[Array]) -> float:
    """The least time of a call, over several short bursts."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < _SECONDS_EACH:
        start = time.perf_counter()
        for _ in range(3):
            plan.run(given, (), False)
        plan.device.mark(given[0].queue).wait()
        times.append(time.perf_counter() - start)
    return min(times)
