"""A callable with its arguments, and the names that those arguments go by."""

import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest

if TYPE_CHECKING:
    import inspect

HAS_STARS = 0x04 | 0x08


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        function = self.function
        while isinstance(function, functools.partial):
            function = function.func
        name = str(getattr(function, "__qualname__", type(function).__name__))
        return name.rpartition("<locals>.")[2]

    def named(self, *, defaults: bool = False) -> dict[str, Any]:
        """The arguments by their parameters' names. Refuses those that do not fit."""
        if (simple := self._simply_named(defaults)) is not None:
            return simple
        signature = self.signature()
        if signature is None:
            return ({"args": self.args} if self.args else {}) | self.kwargs
        try:
            bound = signature.bind(*self.args, **self.kwargs)
        except TypeError as error:
            unknown = [name for name in self.kwargs if name not in signature.parameters]
            takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
            if unknown and not takes_any:
                raise InvalidInput(
                    f"{self.name}() takes no argument {unknown[0]!r}. "
                    f"{suggest(unknown[0], signature.parameters)} "
                    "A job's own options go in pool.options(...)."
                ) from None
            raise InvalidInput(f"{self.name}{signature} cannot be called so: {error}.") from None
        # A decorator may put values of its own where the defaults would go.
        if defaults and not self._is_decorated():
            bound.apply_defaults()
        named: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if (each := signature.parameters[name]).kind is not each.VAR_KEYWORD:
                named[name] = value
            else:
                # f(x, /, **more) may be given a second x.
                named |= {f"**{key}" if key in named else key: each for key, each in value.items()}
        return named

    def parameters(self) -> tuple[str, ...] | None:
        """The names that an override may have; None if any will do."""
        if (names := self._simple_names()) is not None:
            return names
        signature = self.signature()
        if signature is None:
            return None
        parameters = signature.parameters.values()
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            return None
        return tuple(each.name for each in parameters if each.kind is not each.VAR_POSITIONAL)

    def overridden(self, overrides: dict[str, Any]) -> "Call":
        """With these arguments in place of those of the same names, positional or not."""
        if not self.args and self.is_bare() and not self.function.__code__.co_posonlyargcount:
            return Call(self.function, (), self.kwargs | overrides)
        signature = self.signature()
        parameters = signature.parameters.values() if signature else ()
        positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
        rest, args = dict(overrides), list(self.args)
        for at, each in enumerate(positional):
            if at < len(args):
                args[at] = rest.pop(each.name, args[at])
            elif any(
                later.kind is each.POSITIONAL_ONLY and later.name in rest
                for later in positional[at:]
            ):
                args.append(rest.pop(each.name, each.default))
        return Call(self.function, tuple(args), self.kwargs | rest)

    def _simple_names(self) -> tuple[str, ...] | None:
        """The parameters of a bare function that takes each of them by its name."""
        if not self.is_bare():
            return None
        code = self.function.__code__
        if code.co_posonlyargcount or code.co_flags & HAS_STARS:
            return None
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    def _simply_named(self, with_defaults: bool) -> dict[str, Any] | None:
        """None for any call that is not plainly right."""
        function: Any = self.function
        if (names := self._simple_names()) is None:
            return None
        positional = names[: function.__code__.co_argcount]
        given = dict(zip(positional, self.args, strict=False)) | self.kwargs
        every = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        every |= (function.__kwdefaults__ or {}) | given
        if len(given) != len(self.args) + len(self.kwargs) or every.keys() != set(names):
            return None
        return {name: every[name] for name in names if with_defaults or name in given}

    def is_bare(self) -> bool:
        """Whether its code says all. A job can then do without `inspect`, which is slow."""
        return type(self.function) is types.FunctionType and not vars(self.function)

    def _is_decorated(self) -> bool:
        function: Any = self.function
        while isinstance(function, functools.partial):
            function = function.func
        parts = (function, type(function).__call__, getattr(function, "__init__", None))
        return any(hasattr(part, "__wrapped__") for part in parts)

    def signature(self) -> "inspect.Signature | None":
        """The wrapped function's, if the arguments fit it: a decorator may add or take some."""
        import inspect

        try:
            signature = inspect.signature(self.function)
            try:
                signature.bind(*self.args, **self.kwargs)
            except TypeError:
                return inspect.signature(self.function, follow_wrapped=False)
        except (TypeError, ValueError):
            return None
        return signature
