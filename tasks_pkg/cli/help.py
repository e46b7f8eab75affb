"""Registers commands, and lays out `--help` as plain text with headings and examples.

Typer groups its help only when it draws it with rich, which is slower to import and treats square
brackets as markup. So these classes read the same `rich_help_panel` settings, and write the text.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

_Function = TypeVar("_Function", bound=Callable[..., None])

# These are the headings of `jobyard --help`. docs/reference/api.md lists the same groups.
SUBMIT = "Submit jobs"
INSPECT = "Inspect jobs"
BATCHES = "Inspect batches and shards"
CONTROL = "Control jobs"
RUN_POOL = "Run a pool"
SHARE = "Share a pool"
MAINTAIN = "Maintain a pool"

_GENERAL_OPTIONS = "Options"


class Commands:
    """Collects a module's commands, which `--help` lists under one heading."""

    def __init__(self, heading: str) -> None:
        self._heading = heading
        self.app = typer.Typer()

    def add(self, *examples: str, name: str | None = None) -> Callable[[_Function], _Function]:
        """Return a decorator that makes a function a command, with these examples in its help.

        The docstring is the help, and its first paragraph is the summary in the list of commands.
        """
        return self.app.command(
            name, cls=Command, rich_help_panel=self._heading, epilog="\n".join(examples)
        )

    def add_group(self, name: str, summary: str, *examples: str) -> "Commands":
        """Add a command that has subcommands, and return the collection of those."""
        subcommands = Commands("Commands")
        self.app.add_typer(
            subcommands.app,
            name=name,
            help=summary,
            cls=Group,
            rich_help_panel=self._heading,
            epilog="\n".join(examples),
        )
        return subcommands


class Command(TyperCommand):
    """Writes a command's help."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write the usage, the description, the parameters and the examples."""
        arguments = [param for param in self.params if param.param_type_name == "argument"]
        usage = " ".join(["[OPTIONS]", *map(_metavar, arguments)])
        formatter.write_usage(ctx.command_path, usage)
        self.format_help_text(ctx, formatter)
        _write_sections(formatter, _parameter_rows(self.get_params(ctx)))
        _write_examples(formatter, self.epilog)


class Group(TyperGroup):
    """Writes the help of a command that has subcommands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write the usage, the description, the subcommands, the options and the examples."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        _write_sections(formatter, _command_rows(self.commands))
        _write_sections(formatter, _parameter_rows(self.get_params(ctx)))
        _write_examples(formatter, self.epilog)


_Sections = dict[str, list[tuple[str, str]]]


def _command_rows(commands: Mapping[str, Any]) -> _Sections:
    commands = {name: command for name, command in commands.items() if not command.hidden}
    width = max(map(len, commands))
    sections: _Sections = defaultdict(list)
    for name, command in commands.items():
        summary = inspect.cleandoc(command.help).partition("\n\n")[0]
        sections[command.rich_help_panel].append((name.ljust(width), summary))
    return sections


def _parameter_rows(params: Iterable[Any]) -> _Sections:
    sections: _Sections = {"Arguments": [], _GENERAL_OPTIONS: []}
    for param in params:
        if param.hidden:
            continue
        if param.param_type_name == "argument":
            heading, label = "Arguments", _metavar(param)
        else:
            heading, label = param.rich_help_panel or _GENERAL_OPTIONS, _flags(param)
        description = param.help or ""
        if type(param.default) in (str, int, float):
            description += f" [default: {param.default}]"
        sections.setdefault(heading, []).append((label, description))
    return sections


def _flags(option: Any) -> str:
    label = ", ".join(sorted(option.opts, key=lambda flag: flag.startswith("--")))
    if option.secondary_opts:
        label += f" / {', '.join(option.secondary_opts)}"
    return label if option.is_flag else f"{label} {_metavar(option)}"


def _metavar(param: Any) -> str:
    return str(param.metavar or param.name.upper())


def _write_sections(formatter: Any, sections: _Sections) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _write_examples(formatter: Any, examples: str | None) -> None:
    """Write each example on one line, unwrapped, so that it can be pasted into a shell."""
    with formatter.section("Examples"):
        for example in (examples or "").splitlines():
            formatter.write(f"  {example}\n")
