"""A callable with its arguments, and the names that those arguments go by."""

import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest

if TYPE_CHECKING:
    import inspect

HAS_STARS = 0x04 | 0x08
"""The flags of a code object that takes `*args` or `**kwargs`."""


class Call(NamedTuple):
    """A call that a job is to make."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        function = self._without_partials()
        name = str(getattr(function, "__qualname__", type(function).__name__))
        return name.rpartition("<locals>.")[2]

    def named(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the arguments by their parameters' names, or refuse a call that does not fit."""
        signature = self.signature()
        if signature is None:
            return ({"args": self.args} if self.args else {}) | self.kwargs
        try:
            bound = signature.bind(*self.args, **self.kwargs)
        except TypeError as error:
            raise self._misfit(signature, error) from None
        # A decorator may put values of its own where the defaults would go.
        if defaults and not self._is_decorated():
            bound.apply_defaults()
        named: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                # f(x, /, **more) may be given a second x.
                named |= {f"**{key}" if key in named else key: item for key, item in value.items()}
            else:
                named[name] = value
        return named

    def parameters(self) -> tuple[str, ...] | None:
        """Return the names that an override may have, or None if it may have any."""
        signature = self.signature()
        if signature is None or _takes_any_keyword(signature):
            return None
        return tuple(
            name
            for name, parameter in signature.parameters.items()
            if parameter.kind is not parameter.VAR_POSITIONAL
        )

    def overridden(self, overrides: dict[str, Any]) -> "Call":
        """Return this call with the named arguments replaced, positional ones included."""
        # Jobs call this, and in the common case they need not import `inspect`, which is slow.
        if not self.args and self.is_bare() and not self.function.__code__.co_posonlyargcount:
            return Call(self.function, (), self.kwargs | overrides)
        signature = self.signature()
        parameters = signature.parameters.values() if signature else ()
        positional = [item for item in parameters if item.kind < item.VAR_POSITIONAL]
        rest, args = dict(overrides), list(self.args)
        for position, parameter in enumerate(positional):
            if position < len(args):
                args[position] = rest.pop(parameter.name, args[position])
            elif any(
                later.kind is later.POSITIONAL_ONLY and later.name in rest
                for later in positional[position:]
            ):
                args.append(rest.pop(parameter.name, parameter.default))
        return Call(self.function, tuple(args), self.kwargs | rest)

    def is_bare(self) -> bool:
        """Return whether the callable is a plain function, whose code has its whole signature."""
        return type(self.function) is types.FunctionType and not vars(self.function)

    def signature(self) -> "inspect.Signature | None":
        """Return the callable's signature, or None if Python cannot tell it.

        A decorator may add or remove arguments, so the wrapped function's signature is used only if
        the arguments fit it.
        """
        try:
            signature = _signature_of(self.function, follow_wrapped=True)
            try:
                signature.bind(*self.args, **self.kwargs)
            except TypeError:
                return _signature_of(self.function, follow_wrapped=False)
        except (TypeError, ValueError):
            return None
        return signature

    def _misfit(self, signature: "inspect.Signature", error: TypeError) -> InvalidInput:
        unknown = [name for name in self.kwargs if name not in signature.parameters]
        if unknown and not _takes_any_keyword(signature):
            return InvalidInput(
                f"{self.name}() takes no argument {unknown[0]!r}. "
                f"{suggest(unknown[0], signature.parameters)} "
                "A job's own options go in pool.options(...)."
            )
        return InvalidInput(f"{self.name}{signature} does not take these arguments: {error}.")

    def _is_decorated(self) -> bool:
        function = self._without_partials()
        parts = (function, type(function).__call__, getattr(function, "__init__", None))
        return any(hasattr(part, "__wrapped__") for part in parts)

    def _without_partials(self) -> Any:
        function = self.function
        while isinstance(function, functools.partial):
            function = function.func
        return function


def _signature_of(function: Callable[..., Any], *, follow_wrapped: bool) -> "inspect.Signature":
    import inspect

    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # By default this would evaluate the annotations, which may use names that exist only for
        # type checkers.
        return inspect.signature(
            function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF
        )
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def _takes_any_keyword(signature: "inspect.Signature") -> bool:
    return any(item.kind is item.VAR_KEYWORD for item in signature.parameters.values())
