"""A command and its parameters, as the argv that runs."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import check_argument

Line = str | tuple[str, ...]

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_SHELL_TOKEN = re.compile(
    rf"""{_PLACEHOLDER.pattern}|\\.|\$\(|['"()`]|(?<!\S)#[^\n]*|<<-?\s*\\?['"]?\w+['"]?""",
    re.DOTALL,
)


def check_line(command: object) -> Line:
    if isinstance(command, str) and command.strip():
        return command
    if isinstance(command, list | tuple) and command and command[0] != "":
        for word in command:
            if isinstance(word, bool) or not isinstance(word, str | int | float | os.PathLike):
                raise InvalidInput(f"{word!r:.80} cannot be a word of a command. Give text.")
        if re.match(r"[A-Za-z_]\w*=", str(command[0])):
            raise InvalidInput(f"{command[0]!r} is no program. Set a variable with env= (-e).")
        return tuple(map(str, command))
    if isinstance(command, os.PathLike):
        return (os.fsdecode(command),)
    mend = "Use submit() for a function." if callable(command) else "Give a list or a shell line."
    raise InvalidInput(f"{command!r:.80} is not a command. {mend}")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def build_argv(line: Line, params: Mapping[str, Any], *, flags: bool) -> list[str]:
    argv = _shell_argv(line, params) if isinstance(line, str) else _direct_argv(line, params, flags)
    return [check_argument(word, f"The command's word {word[:30]!r}") for word in argv]


def unused(line: str, params: Mapping[str, Any]) -> list[str]:
    """The parameters that a shell line has no placeholder for."""
    return [name for name in params if f"{{{name}}}" not in line]


def show_line(line: Line) -> str:
    return line if isinstance(line, str) else shlex.join(line)


def default_name(line: Line) -> str:
    """The script that a command runs, or else its program."""
    words = line.split() if isinstance(line, str) else list(line)
    if "-m" in words[1:-1] and "python" in words[0]:
        return words[words.index("-m") + 1]
    scripts = [word for word in words if re.fullmatch(r"[\w./-]+\.(py|sh|R|jl|js|pl|rb)", word)]
    return os.path.basename((scripts or words)[0]) or "command"


def _direct_argv(words: tuple[str, ...], params: Mapping[str, Any], flags: bool) -> list[str]:
    unused = dict(params)

    def fill(match: re.Match[str]) -> str:
        if match[1] not in params:
            return match[0]
        unused.pop(match[1], None)
        return _as_text(params[match[1]])

    argv = [_PLACEHOLDER.sub(fill, word) for word in words]
    for name, value in unused.items() if flags else ():
        if value is True:
            argv.append(f"--{name}")
        elif value is not False and value is not None:
            text = _as_text(value)
            # Parsers take a lone "-1e-3" or "-x" for a flag; argparse lets plain "-1" through.
            joined = text.startswith("-") and not re.fullmatch(r"-\d*\.?\d+", text)
            argv += [f"--{name}={text}"] if joined else [f"--{name}", text]
    return argv


def _shell_argv(line: str, params: Mapping[str, Any]) -> list[str]:
    """Values reach the line as shell variables, so no value is ever read as code.

    The quoting around a placeholder is tracked only to keep its value one word.
    """
    variables = {name: f"jobyard_{index}" for index, name in enumerate(params)}
    used: dict[str, str] = {}
    opened = ["("]
    pieces, at, here_document = [], 0, len(line)
    while match := _SHELL_TOKEN.search(line, at):
        token, inside = match[0], opened[-1]
        end = match.end()
        if match[1] in variables:
            used[variables[match[1]]] = _as_text(params[match[1]])
            if match.start() > here_document:
                raise InvalidInput(
                    f"{token} comes after the start of a here-document, where it cannot be quoted. "
                    "Pass it as an argument before the <<, or read $JOBYARD_PARAMS."
                )
            value = f"${{{variables[match[1]]}}}"
            token = {"'": f"'\"{value}\"'", '"': value}.get(inside, f'"{value}"')
        elif token[0] == "{" or (inside == "'" and token != "'"):
            token, end = token[0], match.start() + 1
        elif token == {"(": ")"}.get(inside, inside):
            opened = opened[:-1] or opened
        elif token in ("$(", "`") or (inside != '"' and token in "'\"("):
            opened.append(token[-1])
        elif inside == '"' and token[0] != "\\":
            token, end = token[0], match.start() + 1
        elif token.startswith("<<") and "\n" in line[end:]:
            here_document = min(here_document, line.index("\n", end))
        pieces += [line[at : match.start()], token]
        at = end
    assignments = "".join(f"{name}={shlex.quote(value)}; " for name, value in used.items())
    return ["/bin/sh", "-c", assignments + "".join(pieces) + line[at:]]
