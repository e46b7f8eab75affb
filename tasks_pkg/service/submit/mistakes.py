"""Finds what is allowed in a submission, but is probably not what the user meant."""

from collections.abc import Iterator, Sequence

from tasks_pkg.cache.identity import instabilities
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.states import CacheMode
from tasks_pkg.model.targets.commands import has_placeholder, unused
from tasks_pkg.model.targets.resuming import has_unclear_end


def likely_mistakes(specs: Sequence[Spec]) -> Iterator[str]:
    """Yield a warning for each likely mistake in a submission's jobs. A warning may repeat."""
    first, options = specs[0], specs[0].options
    line = first.target.line if isinstance(first.target, Command) else None
    if isinstance(line, str) and options.flags and (names := unused(line, first.params)):
        yield (
            f"A shell line gets no flags, so only $JOBYARD_PARAMS has {', '.join(names)}. "
            f"Put {{{names[0]}}} in the line, or set flags=False (--no-flags) to quiet this."
        )
    is_name_unfilled = line and has_placeholder(line, "name") and "name" not in first.params
    if is_name_unfilled and len({spec.options.name for spec in specs}) > 1:
        yield (
            "{name} stays as it is, because a point's name is no parameter. "
            "Give the parameter as params.name."
        )
    if line and options.resume_args and has_unclear_end(line):
        yield 'resume_args go at the end of the shell line. Put "$@" after the script.'
    if options.in_place and options.cache in (CacheMode.ON, CacheMode.REFRESH):
        yield "A job that runs in place is not cached."
    for spec in specs:
        yield from instabilities(spec.identity)
