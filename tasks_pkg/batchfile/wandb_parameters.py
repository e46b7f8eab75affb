"""Turns a parameter of a Weights & Biases sweep file into an axis."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from statistics import NormalDist
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.sweeps.axis_text import number_range
from tasks_pkg.model.sweeps.distributions import Distribution, log_uniform, rounded, uniform

Config = Mapping[str, Any]

_QUANTIZED = "q_"
_SMALLEST_STEP = 1e-30
_SETTINGS = {
    "constant": ["value"],
    "categorical": ["values", "probabilities"],
    "categorical_w_probabilities": ["values", "probabilities"],
    **{
        name: ["min", "max"]
        for name in ("int_uniform", "uniform", "log_uniform", "log_uniform_values")
    },
    "inv_log_uniform": ["min", "max"],
    "inv_log_uniform_values": ["min", "max"],
    "normal": ["mu", "sigma"],
    "log_normal": ["mu", "sigma"],
}
"""The keys that each distribution takes. Its quantized form also takes q."""


def keys_used(config: Config) -> list[str]:
    """Return the keys that have a meaning for a parameter."""
    if "parameters" in config:
        return ["parameters"]
    name = _distribution_name(config)
    step = ["q"] if name.startswith(_QUANTIZED) else []
    return ["distribution", *_SETTINGS[name.removeprefix(_QUANTIZED)], *step]


def axis_of(config: Config, *, is_grid: bool) -> Sequence[Any] | Distribution:
    name = _distribution_name(config)
    if name == "constant":
        return [config.get("value")]
    if name.startswith("categorical"):
        axis = _categorical(config)
    elif name == "int_uniform":
        axis = range(math.ceil(_number(config, "min")), math.floor(_number(config, "max")) + 1)
    elif name == "q_uniform" and is_grid:
        axis = number_range(_number(config, "min"), _number(config, "max"), _step(config))
    elif name.startswith(_QUANTIZED):
        axis = _quantized(_continuous(name.removeprefix(_QUANTIZED), config), _step(config))
    else:
        axis = _continuous(name, config)
    if is_grid and isinstance(axis, Distribution):
        raise InvalidInput("a grid cannot draw at random. Give only values, or use method: random.")
    return axis


def _distribution_name(config: Config) -> str:
    """Return the distribution that a parameter names, or else the one that its keys imply."""
    if "distribution" in config:
        name = str(config["distribution"])
        base = name.removeprefix(_QUANTIZED)
        can_be_quantized = base.startswith(("uniform", "log_", "normal"))
        if base not in _SETTINGS or (base != name and not can_be_quantized):
            known = ", ".join(_SETTINGS)
            raise InvalidInput(
                f"the distribution {name!r} cannot be honoured. Use one of: {known}."
            )
        return name
    if "value" in config:
        return "constant"
    if "values" in config:
        return "categorical"
    if not config.keys() & {"min", "max"}:
        raise InvalidInput("the parameter has no values. Give value, values, or min and max.")
    is_whole = type(config.get("min")) is int and type(config.get("max")) is int
    return "int_uniform" if is_whole else "uniform"


def _categorical(config: Config) -> Sequence[Any] | Distribution:
    values, weights = config.get("values"), config.get("probabilities")
    if not isinstance(values, list):
        raise InvalidInput("values must be a list. Write [a, b], or use value for just one.")
    if weights is None:
        return values
    are_numbers = isinstance(weights, list) and all(
        type(weight) in (int, float) and weight >= 0 for weight in weights
    )
    if not are_numbers or len(weights) != len(values) or not math.isclose(sum(weights), 1):
        raise InvalidInput("probabilities must have a number for each value, and add up to 1.")
    ends = list(itertools.accumulate(weights))
    return Distribution(lambda fraction: values[bisect.bisect(ends, fraction * ends[-1])])


def _continuous(name: str, config: Config) -> Distribution:
    try:
        if name.endswith("normal"):
            return _normal(_number(config, "mu", 0), _number(config, "sigma", 1), name != "normal")
        low, high = _number(config, "min"), _number(config, "max")
        if name == "log_uniform":  # These bounds are natural logarithms.
            low, high = math.exp(low), math.exp(high)
        elif name == "inv_log_uniform":
            low, high = math.exp(-high), math.exp(-low)
    except OverflowError:
        raise InvalidInput(f"{name} takes logarithms, and these are too large.") from None
    return uniform(low, high) if name == "uniform" else log_uniform(low, high)


def _normal(mean: float, deviation: float, is_logarithmic: bool) -> Distribution:
    if deviation <= 0:
        raise InvalidInput("sigma must be above 0.")
    normal = NormalDist(mean, deviation)
    if not is_logarithmic:
        return Distribution(lambda fraction: rounded(normal.inv_cdf(fraction), deviation))
    math.exp(abs(mean) + 10 * deviation)  # This overflows now if a draw could later.

    def quantile(fraction: float) -> float:
        value = math.exp(normal.inv_cdf(fraction))
        return rounded(value, value)

    return Distribution(quantile)


def _quantized(distribution: Distribution, step: float) -> Distribution:
    """Return a distribution whose draws are rounded to multiples of `step`."""

    def quantile(fraction: float) -> float:
        multiple = round(distribution.quantile(fraction) / step) * Fraction(str(step))
        return int(multiple) if isinstance(step, int) else float(multiple)

    return Distribution(quantile)


def _step(config: Config) -> float:
    if (step := _number(config, "q", 1.0)) < _SMALLEST_STEP:
        raise InvalidInput(f"q must be at least {_SMALLEST_STEP}.")
    return step


def _number(config: Config, key: str, default: float | None = None) -> float:
    value = config.get(key, default)
    if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 2**61:
        raise InvalidInput(f"{key}={value!r:.80} is invalid. Give a number.")
    return value
