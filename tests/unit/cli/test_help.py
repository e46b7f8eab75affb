"""Every command's help is complete, fits 80 columns, and has examples that the parser accepts."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tasks_pkg.cli import app

ROOT = typer.main.get_command(app)
REFERENCE = Path(__file__).parents[3] / "docs/reference/api.md"
RAW_TYPE = re.compile(r"\b(TEXT|INTEGER|FLOAT|BOOLEAN|RANGE)\b|<[a-z][^>]*>|x>=")


def commands_under(command, name):
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from commands_under(subcommand, f"{name} {word}")


COMMANDS = dict(commands_under(ROOT, "jobyard"))
every_command = pytest.mark.parametrize("name", COMMANDS)


def help_of(name):
    args = [*name.split()[1:], "--help"]
    done = CliRunner().invoke(app, args, prog_name="jobyard", terminal_width=78)
    assert done.exit_code == 0, done.output
    return done.output


def sections_of(name):
    """Map each heading of a command's help to the text under it."""
    return dict(re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", help_of(name)))


def examples_of(name):
    return [line.strip() for line in sections_of(name)["Examples"].splitlines()]


def parse(command, words):
    """Parse a command line without running it. This raises if the line is wrong."""
    subcommands = getattr(command, "commands", {})
    if words and words[0] in subcommands:
        parse(subcommands[words[0]], words[1:])
    elif "--help" not in words:
        command.make_context(command.name, words)


@every_command
def test_help_fits_80_columns(name):
    assert [line for line in help_of(name).splitlines() if len(line) > 80] == []


@every_command
def test_help_cuts_off_no_description(name):
    command = COMMANDS[name]
    texts = [command.help, *(param.help for param in command.params)]
    for subcommand in getattr(command, "commands", {}).values():
        if not subcommand.hidden:
            texts.append(inspect.cleandoc(subcommand.help).splitlines()[0])
    shown = "".join(help_of(name).split())
    assert [text for text in texts if "".join(text.split()) not in shown] == []


@every_command
def test_help_shows_no_raw_type(name):
    assert not RAW_TYPE.search(help_of(name))


@every_command
def test_every_parameter_is_described(name):
    assert [param.name for param in COMMANDS[name].params if not param.help] == []


@every_command
def test_help_has_examples_of_its_own_command(name):
    assert all(example.startswith(name) for example in examples_of(name))


@every_command
def test_the_examples_parse(name):
    for example in examples_of(name):
        own_words, _, _ = example.partition(" -- ")
        parse(ROOT, shlex.split(own_words)[1:])


@every_command
def test_no_heading_has_more_than_ten_entries(name):
    for heading, text in sections_of(name).items():
        assert len(re.findall(r"(?m)^  \S", text)) <= 10, heading


def test_the_reference_groups_the_commands_as_help_does():
    shown = {
        heading: re.findall(r"(?m)^  ([\w-]+)", text)
        for heading, text in sections_of("jobyard").items()
        if heading not in ("Options", "Examples")
    }
    table = REFERENCE.read_text().partition("| Purpose | Commands |")[2].partition("\n\n")[0]
    rows = re.findall(r"(?m)^\| (.+?) \| (.+) \|$", table)
    assert {purpose: re.findall(r"`([\w-]+)`", names) for purpose, names in rows} == shown
