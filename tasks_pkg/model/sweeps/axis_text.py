"""Reads an axis as users type it: values between commas, a range, or a distribution."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.sweeps.distributions import Distribution, log_uniform, uniform
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.literals import parse_value

_QUOTED_TEXT_OR_CHARACTER = re.compile(
    r"""(?:^|(?<=[,\[{(:\s]))(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|.""", re.DOTALL
)
"""A quote counts only at the start of a value, so that `it's` is a word."""
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_CALL = re.compile(r"([A-Za-z_][\w.]*)\((.*)\)", re.DOTALL)
_SHELL_RANGE = re.compile(r"\{?-?\d+\.\.-?\d+(\.\.-?\d+)?\}?")
_SHELL_CHOICE = re.compile(r"\{[^:,]*,[^:]*\}")
_DISTRIBUTIONS = {
    "uniform": uniform,
    "interval": uniform,  # This is Hydra's name.
    "log_uniform": log_uniform,
    "loguniform": log_uniform,
}
_FUNCTIONS = ("range", "choice", *_DISTRIBUTIONS)
_AS_TEXT = """To pass it as text, quote it twice, as in name='"text"'."""
_LARGEST_BOUND = 2**61


def is_function(text: str) -> bool:
    """Return whether a text starts as one of the functions of an axis does."""
    return text.startswith(tuple(f"{name}(" for name in _FUNCTIONS))


def parse_axis(text: str) -> Sequence[Any] | Distribution:
    """Return an axis, or refuse what looks like syntax that we do not know."""
    parts = [_parse_piece(piece) for piece in _split(text)]
    if len(parts) == 1:
        return parts[0]
    values: list[Any] = []
    for part in parts:
        if isinstance(part, Distribution):
            raise InvalidInput(f"{text!r:.80} mixes a distribution with values. Keep one kind.")
        if len(values) + len(part) > limits.BATCH_JOBS:
            raise _too_long(text)
        values += part
    return values


def number_range(start: float, stop: float, step: float) -> Sequence[float]:
    """Return the numbers from `start` up to but not including `stop`.

    Fractions are counted in decimal, so that three steps of 0.1 make exactly 0.3.
    """
    text = f"range({start},{stop},{step})"
    if not all(abs(bound) < _LARGEST_BOUND for bound in (start, stop, step)) or step == 0:
        raise InvalidInput(f"{text} never ends. Give finite bounds, and a step other than 0.")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return range(start, stop, step)
    first, end, stride = (Fraction(str(bound)) for bound in (start, stop, step))
    if (count := math.ceil((end - first) / stride)) > limits.BATCH_JOBS:
        raise _too_long(text)
    return [float(first + index * stride) for index in range(count)]


def _split(text: str) -> list[str]:
    """Split a text at its commas, except at those in brackets or quotes."""
    pieces, awaited = [""], []
    for token in _QUOTED_TEXT_OR_CHARACTER.findall(text):
        if token in _CLOSERS:
            awaited.append(_CLOSERS[token])
        elif token in _CLOSERS.values() and not (awaited and awaited.pop() == token):
            raise InvalidInput(f"{text!r:.80} has a {token} that closes nothing. {_AS_TEXT}")
        if len(awaited) > limits.NESTING:
            raise InvalidInput(f"{text!r:.80} is nested more than {limits.NESTING} deep.")
        if token == "," and not awaited:
            pieces.append("")
        else:
            pieces[-1] += token
    if awaited:
        raise InvalidInput(f"{text!r:.80} lacks a closing {awaited[-1]}. {_AS_TEXT}")
    if not all(map(str.strip, pieces)):
        raise InvalidInput(f"{text!r:.80} has an empty value. Drop the comma, or write '\"\"'.")
    return [piece.strip() for piece in pieces]


def _parse_piece(piece: str) -> Sequence[Any] | Distribution:
    if call := _CALL.fullmatch(piece):
        return _parse_call(call[1], call[2])
    if _SHELL_CHOICE.fullmatch(piece):
        raise InvalidInput(f"{piece!r:.80} is not a mapping. To sweep the values, drop the braces.")
    if _SHELL_RANGE.fullmatch(piece):
        raise InvalidInput(f"{piece!r} is not a range. Write one as range(1,5). {_AS_TEXT}")
    value = parse_value(piece)
    if value == piece and ("," in piece or is_function(piece)):
        raise InvalidInput(f"{piece!r:.80} is not one value. Write a list as [1,2]. {_AS_TEXT}")
    return [value]


def _parse_call(name: str, arguments: str) -> Sequence[Any] | Distribution:
    if name not in _FUNCTIONS:
        raise InvalidInput(f"A sweep has no {name}(). {suggest(name, _FUNCTIONS)} {_AS_TEXT}")
    if name == "choice":
        return parse_axis(arguments)
    numbers = [parse_value(word.strip()) for word in arguments.split(",")]
    counts = (1, 2, 3) if name == "range" else (2,)
    if len(numbers) not in counts or not all(type(item) in (int, float) for item in numbers):
        form = "range(START,STOP) or range(START,STOP,STEP)"
        form = form if name == "range" else f"{name}(LOW,HIGH)"
        raise InvalidInput(f"{name}({arguments:.80}) is invalid. Write {form}, with numbers.")
    if name in _DISTRIBUTIONS:
        return _DISTRIBUTIONS[name](*numbers)
    start, stop, *step = numbers if len(numbers) > 1 else (0, *numbers)
    return number_range(start, stop, step[0] if step else 1)


def _too_long(text: str) -> InvalidInput:
    return InvalidInput(f"{text:.80} has over {limits.BATCH_JOBS:,} values. Give fewer.")
