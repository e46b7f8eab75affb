"""Lets a job use the result of a run that had other metric patterns, by reading that run's log."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping

from tasks_pkg.curves.collector import Curves
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.codec import encode
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.logs.patterns import Patterns
from tasks_pkg.model.metrics import STEP
from tasks_pkg.model.record import Attempt, Record
from tasks_pkg.model.spec import Function
from tasks_pkg.model.values.to_json import numbers_in_result
from tasks_pkg.store import Store
from tasks_pkg.store.cache.entries import OwnCurve, OwnCurves

_OWN_NOTE = b"jobyard: "
_LONGEST_LINE = 64 * 1024


def replay(
    store: Store, files: FileStore, source: Record, patterns: Mapping[str, str]
) -> OwnCurves:
    """Return the curves that would differ if a completed job had had these patterns.

    If its log cannot be read to the end, this raises `FileUnavailable`.
    """
    earlier = source.spec.options.metrics
    view = store.outputs.json_result(source.state.output or "")
    result = numbers_in_result(json.loads(view or "null"))
    # A number that only the result gave is at the last step, which the patterns may move.
    of_result = {name for name, value in result.items() if _is_only_in_result(source, name, value)}
    logged = source.curves.keys() - earlier.keys() - of_result
    of_loggers = {name for name, curve in source.curves.items() if curve.series}
    has_other_steps = earlier.get(STEP) != patterns.get(STEP)
    changed = {name for name in patterns if has_other_steps or patterns[name] != earlier.get(name)}
    replaced = (changed | of_result) - {STEP}

    last_step = max((source.curves[name].step for name in logged), default=None)
    curves = Curves({}, last_step, clock=lambda: None)  # A log does not say when a line came.
    matcher = Patterns(patterns, note=_give_up)
    for attempt in source.counted_attempts:
        for line in _lines(_log_of(store, files, attempt)):
            if not line.startswith(_OWN_NOTE):
                curves.log(*matcher.read(line))
    if isinstance(source.spec.target, Function):
        result = {name: value for name, value in result.items() if name not in curves.curves}
    curves.conclude(result)
    own = [OwnCurve(new.name, encode(new.curve), new.packed.points) for new in curves.take()]
    return OwnCurves(
        curves=[curve for curve in own if curve.name in replaced],
        hidden=sorted((replaced & (earlier.keys() | of_loggers)) - curves.curves.keys()),
        step=None if curves.step is None else encode(curves.step),
    )


def _give_up(reason: str) -> None:
    raise FileUnavailable(reason)


def _is_only_in_result(source: Record, name: str, value: float) -> bool:
    curve = source.curves.get(name)
    return bool(curve and (curve.seen, curve.last, curve.step) == (1, value, source.step or 0))


def _log_of(store: Store, files: FileStore, attempt: Attempt) -> Iterator[bytes]:
    view = store.outputs.log(attempt.token)
    return itertools.chain(*map(files.read, view.parts), [view.data])


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for block in blocks:
        *lines, unfinished = (unfinished[:_LONGEST_LINE] + block).split(b"\n")
        yield from lines
    yield unfinished
