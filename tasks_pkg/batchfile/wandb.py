"""Reads the sweep files of Weights & Biases, for its methods grid and random."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from tasks_pkg.batchfile.reader import BatchPlan, Reader
from tasks_pkg.batchfile.wandb_parameters import axis_of, keys_used
from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import named, parsers
from tasks_pkg.model.sweeps.points import Point, Sampling
from tasks_pkg.model.targets.commands import Line, check_line
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import Document

_KEYS = ["program", "command", "method", "parameters", "run_cap", "name", "project"]
_IGNORED = {
    "metric": "Rank the jobs with the --max or --min of `jobyard table`. None is stopped early.",
    "early_terminate": "Every job runs to its end. The Optuna integration can prune jobs.",
    **dict.fromkeys(
        ["entity", "description", "controller", "job", "image_uri", "scheduler"],
        "It is for the W&B service.",
    ),
}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_MACRO = re.compile(r"\$\{([^{}]*)\}")
_JSON_FILE = "sweep-args.json"


class _Style(NamedTuple):
    """Says how one of W&B's macros passes the parameters."""

    flags: bool | str
    prefix: str = ""
    """It goes before each parameter's name."""


_STYLES = {
    "${args}": _Style("equals"),
    "${args_no_boolean_flags}": _Style(True),
    "${args_no_hyphens}": _Style("hydra"),
    "${args_append_hydra}": _Style("hydra", "+"),
    "${args_override_hydra}": _Style("hydra", "++"),
}
_IN_SHELL = {"${args_json}": '"$JOBYARD_PARAMS"', "${args_json_file}": _JSON_FILE}


def is_wandb(root: Mapping[str, Any]) -> bool:
    return "method" in root or "parameters" in root


def wandb_plan(document: Document, sampling: Sampling) -> BatchPlan:
    return _WandbReader(document).plan(sampling)


class _WandbReader(Reader):
    def plan(self, sampling: Sampling) -> BatchPlan:
        root = self.document.value
        self.warn_of_other_keys(root, _KEYS, _IGNORED)
        with self.at("command"):
            command, style = self._command(root)
        options = self.options({key: root[key] for key in ("name", "project") if key in root}, ())
        points = [
            Point({style.prefix + name: value for name, value in params.items()})
            for params in self._params(root, sampling)
        ]
        return BatchPlan(command, options | {"flags": style.flags}, points, self.warnings)

    def _params(self, root: dict[str, Any], sampling: Sampling) -> list[dict[str, Any]]:
        with self.at("run_cap"):
            cap = root.get("run_cap")
            cap = None if cap is None else parsers.integer(1, limits.BATCH_JOBS)(cap, "run_cap")
        with self.at("method"):
            if (method := str(root.get("method")).lower()) not in ("grid", "random"):
                raise InvalidInput(
                    f"method={method!r:.80} cannot be honoured. Write grid or random. "
                    "For a Bayesian search, use the Optuna integration."
                )
            if method == "random":
                if (samples := sampling.samples or cap) is None:
                    raise InvalidInput("a random search has no end. Add run_cap, or --samples N.")
                sampling = sampling._replace(samples=samples)
        with self.at("parameters"):
            axes = self._axes(root.get("parameters"), ("parameters",), is_grid=method == "grid")
            points = sampling.points(axes)
        # The flag --samples overrides the file, as every flag does.
        return points if sampling.samples else points[:cap]

    def _axes(self, given: Any, place: tuple[str, ...], *, is_grid: bool) -> dict[str, Any]:
        """Return each parameter's axis. A nested one gets a dotted name, as the agent passes it."""
        axes: dict[str, Any] = {}
        for name, value in named(given, "parameters").items():
            with self.at(*place, name):
                config = named(value, f"The parameter {name}")
                if "parameters" in config:
                    inner_place = *place, name, "parameters"
                    inner = self._axes(config["parameters"], inner_place, is_grid=is_grid)
                    axes |= {f"{name}.{key}": axis for key, axis in inner.items()}
                else:
                    axes[name] = axis_of(config, is_grid=is_grid)
                reasons = dict.fromkeys(config, f"The parameter {name} has no use for it.")
                self.warn_of_other_keys(config, keys_used(config), reasons)
        return axes

    def _command(self, root: dict[str, Any]) -> tuple[Line | None, _Style]:
        if "command" not in root and "program" not in root:
            return None, _STYLES["${args}"]
        given = root.get("command") or _DEFAULT_COMMAND
        if not isinstance(given, list):
            raise InvalidInput("command must be a list of words.")
        words = [str(word) for word in given if word != "${env}"]
        macros = [word for word in words if word in _STYLES or word in _IN_SHELL]
        if len(macros) > 1:
            raise InvalidInput(f"the command has both {macros[0]} and {macros[1]}. Keep one.")
        argv = [word if word in macros else _expanded(word, root) for word in words]

        if not macros:
            self.warnings.append(
                "The command has no ${args}, so only $JOBYARD_PARAMS has the parameters. "
                "Jobyard does not fill in wandb.config."
            )
            return check_line(argv), _Style(False)
        [macro] = macros
        if macro in _IN_SHELL:
            line = " ".join(_IN_SHELL.get(word) or shlex.quote(word) for word in argv)
            if macro == "${args_json_file}":
                line = f'printf %s "$JOBYARD_PARAMS" > {_JSON_FILE} && {line}'
            return line, _Style(False)
        if macro != words[-1]:
            self.warnings.append(f"The parameters come last in the command, and not at {macro}.")
        return check_line([word for word in argv if word != macro]), _STYLES[macro]


def _expanded(word: str, root: Mapping[str, Any]) -> str:
    """Fill in the macros of one word. Any that is inside a longer word may be the script's own."""
    if word == "${interpreter}":
        return "python"
    if word == "${program}":
        if not root.get("program"):
            raise InvalidInput("the command has ${program}, and the file has no program. Add it.")
        return str(root["program"])
    if _MACRO.fullmatch(word) and not word.startswith("${envvar:"):
        known = [*_DEFAULT_COMMAND, *_STYLES, *_IN_SHELL]
        raise InvalidInput(f"the macro {word} is not known. {suggest(word, set(known))}")
    return re.sub(r"\$\{envvar:(\w+)\}", lambda found: parsers.own_variable(found[1]), word)
