"""Adds the words of `resume_args` to a command, with the newest checkpoint filled in."""

import os
import re
from collections.abc import Mapping, Sequence

from tasks_pkg.model.options.parsers import HYDRA, LATEST
from tasks_pkg.model.targets.commands import Line
from tasks_pkg.model.targets.flags import hydra_text

_SHELLS = ("sh", "bash", "dash", "zsh")
_QUOTED = re.compile(r"""'[^']*'|"(\\.|[^"\\])*\"""")
_ALL_ARGUMENTS = re.compile(r"\$(@|\{@\})")


def checkpoint_patterns(words: Sequence[str]) -> list[str]:
    """Return the PATTERN of each {latest:PATTERN} in some words."""
    return [pattern.removeprefix("./") for word in words for pattern in LATEST.findall(word)]


def with_checkpoints(
    words: Sequence[str], paths: Mapping[str, str], style: bool | str
) -> list[str]:
    """Replace each {latest:PATTERN} by the path for its pattern."""

    def filled(text: str) -> str:
        return LATEST.sub(lambda found: paths[found[1].removeprefix("./")], text)

    def filled_word(word: str) -> str:
        name, _, value = word.partition("=")
        # Hydra refuses a name such as Lightning's epoch=3-step=40.ckpt unless it is quoted.
        if style == HYDRA and LATEST.fullmatch(value):
            return f"{name}={hydra_text(filled(value))}"
        return filled(word)

    return list(map(filled_word, words))


def resumed_argv(argv: list[str], words: Sequence[str]) -> list[str]:
    """Add words to a command's argv. A shell line gets them at its "$@", or else at its end."""
    if not words or (script := _shell_line_in(argv)) is None:
        return [*argv, *words]
    if not _ALL_ARGUMENTS.search(script):
        script = f'{script.rstrip().removesuffix(";")} "$@"'
    return [*argv[:-1], script, argv[0], *words]


def has_unclear_end(line: Line) -> bool:
    """Return whether words at the end of a shell line may miss the script that the line runs."""
    script = line if isinstance(line, str) else _shell_line_in(line)
    if script is None or _ALL_ARGUMENTS.search(script):
        return False
    unquoted = _QUOTED.sub("", script).rstrip().removesuffix(";")
    _, is_chain, last = unquoted.rpartition("&&")
    has_other_commands = re.search(r"[|;\n]|(^|\s)#", unquoted) is not None
    return has_other_commands or bool(is_chain and not re.search(r"python|\.py\b", last))


def _shell_line_in(argv: Sequence[str]) -> str | None:
    """Return the line of a command such as `bash -c LINE`."""
    match argv:
        case [shell, *_, flag, script] if os.path.basename(shell) in _SHELLS:
            return script if re.fullmatch(r"-[a-z]*c", flag) else None
    return None
