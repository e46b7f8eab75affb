"""Turns a command and its parameters into the argv that runs."""

import itertools
import os
import re
import shlex
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import check_argument
from tasks_pkg.model.places.paths import with_slashes
from tasks_pkg.model.targets.command_size import check_words_fit
from tasks_pkg.model.targets.flags import as_text, as_words

Line = str | tuple[str, ...]
"""A command, as a shell line or as an argv."""

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_SPREAD = "*"
"""A placeholder that ends with this gives a word for each item of a list."""
_SHELL_TOKEN_PATTERNS = (
    _PLACEHOLDER.pattern,
    r"\\.",  # An escaped character.
    r"\$\(",  # The start of a command substitution.
    r"""['"()`]""",  # A quote or a parenthesis.
    r"(?<!\S)#[^\n]*",  # A comment.
    r"""<<-?\s*\\?['"]?\w+['"]?""",  # The operator and the delimiter of a here-document.
)
_SHELL_TOKEN = re.compile("|".join(_SHELL_TOKEN_PATTERNS), re.DOTALL)
_CLOSERS = {"(": ")", "'": "'", '"': '"', "`": "`"}
_ENDS_ANY_TOKEN = re.compile(r"""[\s'";/.]|$""")
_SCRIPT = re.compile(r"[\w./-]+\.(py|sh|R|jl|js|pl|rb)")


def check_line(command: object) -> Line:
    """Check a user's command, and return it as a shell line or an argv."""
    if isinstance(command, str) and command.strip():
        return command
    if isinstance(command, list | tuple) and command and command[0] != "":
        return _check_argv(command)
    if isinstance(command, os.PathLike):
        return (with_slashes(os.fsdecode(command)),)
    fix = "Use submit() for a function." if callable(command) else "Give a list or a shell line."
    raise InvalidInput(f"{command!r:.80} is not a command. {fix}")


def build_argv(line: Line, params: Mapping[str, Any], *, flags: bool | str) -> list[str]:
    """Return the argv that runs a command with its placeholders filled in.

    The parameters that have no placeholder are appended to an argv, in the style `flags`.
    Nothing is appended to a shell line.
    """
    argv = _shell_argv(line, params) if isinstance(line, str) else _direct_argv(line, params, flags)
    for word in argv:
        check_argument(word, f"The command's word {word[:30]!r}")
    check_words_fit(argv)
    return argv


def unused(line: str, params: Mapping[str, Any]) -> list[str]:
    """Return the names of the parameters that a shell line has no placeholder for."""
    return [name for name in params if not has_placeholder(line, name)]


def has_placeholder(line: Line, name: str) -> bool:
    """Return whether a command has a placeholder for a parameter."""
    return any(_parameter(text, [name]) for text in _placeholders_in(line))


def spreads_a_list(line: Line, params: Container[str]) -> bool:
    """Return whether a command has a placeholder such as {layers*}."""
    return any(_parameter(text, params) not in (None, text) for text in _placeholders_in(line))


def without_placeholders(line: Line, names: Collection[str]) -> Line:
    """Return a command in which these placeholders give nothing, as an unset shell variable does.

    A word that has nothing else in it goes, unless it is in a shell line's quotes.
    """
    if not names:
        return line
    rest: Line
    if isinstance(line, str):
        rest = _shell_line_without(line, names).lstrip()
    else:
        words = (_word_without(word, names) for word in line)
        rest = tuple(word for word, given in zip(words, line, strict=True) if word or not given)
    if not rest:
        raise InvalidInput(f"A point has no {min(names)}, so it has no command. Give it one.")
    return rest


def show_line(line: Line) -> str:
    """Return a command as one would type it in a shell."""
    return line if isinstance(line, str) else shlex.join(line)


def default_name(line: Line) -> str:
    """Return the name of the Python module or the script that a command runs, or of its program."""
    words = line.split() if isinstance(line, str) else list(line)
    if "-m" in words[1:-1] and "python" in words[0]:
        return words[words.index("-m") + 1]
    scripts = [word for word in words if _SCRIPT.fullmatch(word)]
    path = scripts[0] if scripts else words[0]
    return os.path.basename(path) or "command"


def _check_argv(words: Sequence[object]) -> tuple[str, ...]:
    for word in words:
        if isinstance(word, bool) or not isinstance(word, str | int | float | os.PathLike):
            raise InvalidInput(f"{word!r:.80} cannot be a word of a command. Give text.")
    if re.match(r"[A-Za-z_]\w*=", str(words[0])):
        raise InvalidInput(
            f"{words[0]!r} is not a program. To set an environment variable, use env= or -e."
        )
    return tuple(
        with_slashes(str(word)) if isinstance(word, os.PathLike) else str(word) for word in words
    )


def _placeholders_in(line: Line) -> list[str]:
    """Return the text between each pair of braces that may be a placeholder."""
    words = [line] if isinstance(line, str) else line
    return [text for word in words for text in _PLACEHOLDER.findall(word)]


def _parameter(placeholder: str, names: Container[str]) -> str | None:
    """Return the one of `names` that the text of a placeholder stands for, if any."""
    spellings = placeholder, placeholder.removesuffix(_SPREAD)
    return next((name for name in spellings if name in names), None)


def _texts(placeholder: str, params: Mapping[str, Any]) -> list[str]:
    """Return what a placeholder gives. That is one text, unless it spreads a list."""
    if placeholder in params:
        return [as_text(params[placeholder])]
    if (name := _parameter(placeholder, params)) is None:
        return [f"{{{placeholder}}}"]
    value = params[name]
    return list(map(as_text, value if isinstance(value, list) else [value]))


def _direct_argv(words: tuple[str, ...], params: Mapping[str, Any], flags: bool | str) -> list[str]:
    """Return the argv of a command that runs without a shell."""
    argv = [filled for word in words for filled in _filled(word, params)]
    if not argv:
        raise InvalidInput(f"{words[0]} is an empty list, so there is no command. Give it one.")
    with_placeholders = {_parameter(text, params) for text in _placeholders_in(words)}
    for name, value in params.items():
        if name not in with_placeholders:
            argv += as_words(name, value, flags)
    return argv


def _filled(word: str, params: Mapping[str, Any]) -> list[str]:
    """Fill in a word's placeholders, and repeat the word for each item of a list in it."""
    pieces = _PLACEHOLDER.split(word)  # Every second one is a placeholder's text.
    choices = [_texts(text, params) if index % 2 else [text] for index, text in enumerate(pieces)]
    if sum(len(texts) > 1 for texts in choices) > 1:
        raise InvalidInput(f"{word!r:.80} spreads two lists. Give each a word of its own.")
    return list(map("".join, itertools.product(*choices)))


def _shell_argv(line: str, params: Mapping[str, Any]) -> list[str]:
    """Return the argv that runs a shell line.

    Each placeholder becomes a reference to a shell variable that holds its value, so that no value
    is ever read as code.
    """
    variables = {name: f"jobyard_{index}" for index, name in enumerate(params)}
    values: dict[str, str] = {}
    pieces: list[str] = []
    copied_to = 0
    for placeholder, inside in _find_placeholders(line, params):
        text = placeholder[1]
        if text in params:
            own = {variables[text]: as_text(params[text])}
        else:
            stem = variables[text.removesuffix(_SPREAD)]
            own = {f"{stem}_{index}": item for index, item in enumerate(_texts(text, params))}
        values |= own
        expansions = " ".join(_expansion(variable, inside) for variable in own)
        pieces += [line[copied_to : placeholder.start()], expansions]
        copied_to = placeholder.end()
    pieces.append(line[copied_to:])
    assignments = [f"{variable}={shlex.quote(value)}; " for variable, value in values.items()]
    return ["/bin/sh", "-c", "".join(assignments + pieces)]


def _word_without(word: str, names: Container[str]) -> str:
    return _PLACEHOLDER.sub(lambda found: "" if _parameter(found[1], names) else found[0], word)


def _shell_line_without(line: str, names: Container[str]) -> str:
    pieces: list[str] = []
    copied_to = 0
    for placeholder, inside in _find_placeholders(line, names):
        # An empty command substitution keeps apart what would join, as in $DIR{suffix}_out.
        may_join = inside != "'" and not _ENDS_ANY_TOKEN.match(line, placeholder.end())
        pieces += [line[copied_to : placeholder.start()], "$()" if may_join else ""]
        copied_to = placeholder.end()
    return "".join([*pieces, line[copied_to:]])


def _find_placeholders(line: str, names: Container[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each parameter's placeholder in a shell line, with the quote or bracket it is inside.

    The top level of the line counts as being inside "(". Quoting is tracked only to keep each
    value one word.
    """
    nesting = ["("]
    here_document_start = len(line)
    position = 0
    while match := _SHELL_TOKEN.search(line, position):
        token, inside = match[0], nesting[-1]
        position = match.end()
        if match[1] and _parameter(match[1], names):
            if match.start() > here_document_start:
                raise InvalidInput(
                    f"{token} comes after the start of a here-document, where it cannot be quoted. "
                    "Pass it as an argument before the <<, or read $JOBYARD_PARAMS."
                )
            yield match, inside
        elif token.startswith("{") or (inside == "'" and token != "'"):
            # Other braces, and anything in single quotes, are text. Look at what they contain.
            position = match.start() + 1
        elif token == _CLOSERS[inside]:
            if len(nesting) > 1:
                nesting.pop()
        elif token in ("$(", "`") or (inside != '"' and token in ("'", '"', "(")):
            nesting.append(token[-1])
        elif inside == '"' and not token.startswith("\\"):
            # In double quotes, what looks like a comment or a here-document is text too.
            position = match.start() + 1
        elif token.startswith("<<") and "\n" in line[position:]:
            here_document_start = min(here_document_start, line.index("\n", position))


def _expansion(variable: str, inside: str) -> str:
    """Return the shell code that expands a variable to one word, inside this quote or bracket."""
    reference = "${" + variable + "}"
    if inside == '"':
        return reference
    if inside == "'":
        # Nothing expands in single quotes, so they are closed and opened again.
        return f"'\"{reference}\"'"
    return f'"{reference}"'
