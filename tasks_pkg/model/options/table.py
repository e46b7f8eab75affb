"""The table of options. The command line, batch files, clones and cache keys all follow it.

To add an option, give it a field in `Options` and a key in `keywords.py`, use it where it has
its effect, and describe it in docs/reference/api.md.
"""

from collections.abc import Mapping
from typing import Annotated, Any, get_type_hints

from msgspec import Struct, structs

from tasks_pkg.model.environment import NODE
from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import parsers
from tasks_pkg.model.options.rules import Flag, Group, Option, Override, Takes
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.states import CacheMode, Priority
from tasks_pkg.model.values import limits


class Options(Struct, frozen=True, omit_defaults=True):
    """A job's options, each with its type, its rules and its default."""

    name: Annotated[
        str | None,
        Option(
            parsers.label,
            Flag("--name -n NAME", Group.LABELS, "The name to show in lists."),
            in_cache_key=False,
            is_text=True,
        ),
    ] = None
    project: Annotated[
        str | None,
        Option(
            parsers.label,
            Flag("--project -p NAME", Group.LABELS, "The project, if not its folder's name."),
            in_cache_key=False,
            is_text=True,
        ),
    ] = None
    tags: Annotated[
        tuple[str, ...],
        Option(
            parsers.labels,
            Flag("--tag -t TAG", Group.LABELS, "A label to filter by. Repeatable.", Takes.TEXTS),
            in_cache_key=False,
        ),
    ] = ()
    note: Annotated[
        str | None,
        Option(
            parsers.note,
            Flag("--note NOTE", Group.LABELS, "Free text, such as what the job is for."),
            in_cache_key=False,
            is_text=True,
            concerns_workers=False,
        ),
    ] = None

    queue: Annotated[
        str,
        Option(
            parsers.check_queue,
            Flag("--queue -q -Q QUEUE", Group.SCHEDULING, "The queue, if not 'default'."),
            in_cache_key=False,
            is_text=True,
        ),
    ] = "default"
    priority: Annotated[
        Priority,
        Option(
            parsers.choice(Priority),
            Flag("--priority LEVEL", Group.SCHEDULING, "One of high, normal and low."),
            in_cache_key=False,
        ),
    ] = Priority.NORMAL
    preemptible: Annotated[
        bool,
        Option(
            parsers.boolean,
            Flag(
                "--preemptible",
                Group.SCHEDULING,
                "Use idle capacity beyond your share or quota, and yield it to others.",
                Takes.NOTHING,
            ),
            in_cache_key=False,
        ),
    ] = False
    after: Annotated[
        tuple[Any, ...],
        Option(
            parsers.dependencies,
            Flag(
                "--after ID",
                Group.SCHEDULING,
                "Start when this job, batch or shard set has completed. Repeatable.",
                Takes.TEXTS,
            ),
            in_cache_key=False,  # The results of the dependencies are added to the key later.
            holds_objects=True,
        ),
    ] = ()
    always: Annotated[
        bool,
        Option(
            parsers.boolean,
            Flag(
                "--always",
                Group.SCHEDULING,
                "With --after, start even if that one failed.",
                Takes.NOTHING,
            ),
            in_cache_key=False,
        ),
    ] = False
    draft: Annotated[
        bool,
        Option(
            parsers.boolean,
            Flag("--draft", Group.SCHEDULING, "Wait for 'jobyard launch'.", Takes.NOTHING),
            in_cache_key=False,
            in_clone=Override.REFUSED,
        ),
    ] = False
    max_parallel: Annotated[
        int | None,
        Option(
            parsers.integer(1, limits.BATCH_JOBS),
            Flag(
                "--max-parallel -j N",
                Group.SCHEDULING,
                "Run at most N jobs at once.",
                Takes.INTEGER,
            ),
            in_cache_key=False,
            in_point=Override.REFUSED,
            in_clone=Override.REFUSED,
            only_batches=True,
        ),
    ] = None
    shuffle: Annotated[
        int | None,
        Option(
            parsers.integer(0, 2**63 - 1),
            Flag(
                "--shuffle SEED",
                Group.SCHEDULING,
                "Start the jobs in a seeded random order.",
                Takes.INTEGER,
            ),
            in_cache_key=False,
            in_point=Override.REFUSED,
            in_clone=Override.REFUSED,
            only_batches=True,
        ),
    ] = None
    callbacks: Annotated[
        tuple[Any, ...],
        Option(
            parsers.callbacks, in_cache_key=False, in_point=Override.REFUSED, holds_objects=True
        ),
    ] = ()

    env: Annotated[
        dict[str, str],
        Option(
            parsers.variables,
            Flag(
                "--env -e NAME[=VALUE]",
                Group.CONTENTS,
                "Set a variable, or pass on your own. Repeatable.",
                Takes.VARIABLES,
            ),
            in_cache_key=True,
            in_point=Override.MERGES,
            in_clone=Override.MERGES,
        ),
    ] = {}
    secrets: Annotated[
        tuple[str, ...],
        Option(
            parsers.variable_names,
            Flag(
                "--secret NAME",
                Group.CONTENTS,
                "Pass on your own variable, and never show its value. Repeatable.",
                Takes.TEXTS,
            ),
            in_cache_key=False,
        ),
    ] = ()
    environment: Annotated[
        str | None,
        Option(
            parsers.environment,
            Flag(
                "--environment WHICH",
                Group.CONTENTS,
                "The packages: mine, node, or a lock file, requirements file or script.",
            ),
            in_cache_key=False,  # An entry records the packages that its run imported.
            is_text=True,
        ),
    ] = None
    """None leaves the choice to the worker."""
    image: Annotated[
        str | None,
        Option(
            parsers.image,
            Flag("--image IMAGE", Group.CONTENTS, "Run in this image, with Apptainer or Podman."),
            in_cache_key=True,  # By its digest, if the submitter can tell that.
            is_text=True,
        ),
    ] = None
    configs: Annotated[
        dict[str, Any],
        Option(
            parsers.configs,
            Flag(
                "--config NAME=FILE",
                Group.CONTENTS,
                "Give the job this file's text as NAME. Repeatable.",
                Takes.FILES,
            ),
            in_cache_key=True,
            in_point=Override.MERGES,
            in_clone=Override.MERGES,
        ),
    ] = {}
    inputs: Annotated[
        tuple[str, ...],
        Option(
            parsers.paths,
            Flag(
                "--input -i PATH",
                Group.CONTENTS,
                "Ship this path, and count it in the cache key. Repeatable.",
                Takes.TEXTS,
            ),
            in_cache_key=True,  # By the contents of the files.
            in_point=Override.REFUSED,
        ),
    ] = ()
    in_place: Annotated[
        bool,
        Option(
            parsers.boolean,
            Flag(
                "--in-place", Group.CONTENTS, "Ship nothing, and run in this folder.", Takes.NOTHING
            ),
            in_cache_key=False,  # Such a job is never cached.
            in_point=Override.REFUSED,
        ),
    ] = False
    flags: Annotated[
        bool | str,
        Option(
            parsers.flag_style,
            Flag(
                "--flags STYLE",
                Group.CONTENTS,
                "Append parameters as NAME=VALUE (hydra) or as --NAME=VALUE (equals).",
            ),
            in_cache_key=True,
            only_commands=True,
        ),
    ] = True
    metrics: Annotated[
        dict[str, str],
        Option(
            parsers.patterns,
            Flag(
                "--metric -m NAME=PATTERN",
                Group.OUTPUT,
                "Read a metric from the output. Repeatable.",
                Takes.PAIRS,
            ),
            in_cache_key=True,
            in_point=Override.MERGES,
        ),
    ] = {}
    auto_metrics: Annotated[
        bool,
        Option(
            parsers.boolean,
            Flag(
                "--no-auto-metrics",
                Group.OUTPUT,
                "Take no metrics from TensorBoard files, CSV logs or trainers.",
                Takes.NOTHING,
            ),
            in_cache_key=True,
        ),
    ] = True
    sync: Annotated[
        tuple[str, ...],
        Option(
            parsers.file_patterns,
            Flag(
                "--sync PATTERN",
                Group.OUTPUT,
                "Upload these files while the job runs. Repeatable.",
                Takes.TEXTS,
            ),
            in_cache_key=False,
        ),
    ] = ()
    sync_every: Annotated[
        float,
        Option(
            parsers.period,
            Flag("--sync-every DURATION", Group.OUTPUT, "How often to look for them, if not 10s."),
            in_cache_key=False,
        ),
    ] = 10.0
    outputs: Annotated[
        tuple[str, ...],
        Option(
            parsers.file_patterns,
            Flag(
                "--output PATTERN", Group.OUTPUT, "Keep only these files. Repeatable.", Takes.TEXTS
            ),
            in_cache_key=True,
        ),
    ] = ()
    resume_args: Annotated[
        tuple[str, ...],
        Option(
            parsers.resume_words,
            Flag(
                "--resume-arg WORD",
                Group.OUTPUT,
                "Add this word when the command resumes. {latest:PATTERN} is its newest such file.",
                Takes.TEXTS,
            ),
            in_cache_key=True,
            only_commands=True,
        ),
    ] = ()
    preload: Annotated[
        tuple[str, ...] | None,
        Option(
            parsers.modules,
            Flag(
                "--preload MODULE",
                Group.RESOURCES,
                "A package that is safe to import once for many jobs. Repeatable.",
                Takes.TEXTS,
            ),
            in_cache_key=False,
        ),
    ] = None
    """The modules to preload besides those known to be safe. If it is empty, none are."""

    cpus: Annotated[
        float | None,
        Option(
            parsers.cpus,
            Flag("--cpus N", Group.RESOURCES, "Reserve N CPUs.", Takes.NUMBER),
            in_cache_key=False,
        ),
    ] = None
    memory: Annotated[
        int | str | None,
        Option(
            parsers.memory,
            Flag("--memory SIZE", Group.RESOURCES, "Reserve memory, such as 4GB or auto."),
            in_cache_key=False,
        ),
    ] = None
    gpus: Annotated[
        int | None,
        Option(
            parsers.integer(0, 1000),
            Flag("--gpus N", Group.RESOURCES, "Reserve N whole GPUs.", Takes.INTEGER),
            in_cache_key=False,
        ),
    ] = None
    gpu_memory: Annotated[
        int | str | None,
        Option(
            parsers.memory,
            Flag(
                "--gpu-memory SIZE", Group.RESOURCES, "Reserve part of a GPU, such as 8GB or auto."
            ),
            in_cache_key=False,
        ),
    ] = None
    device: Annotated[
        str | None,
        Option(
            parsers.device,
            Flag("--device GPU", Group.RESOURCES, "Use the GPU with this index or UUID."),
            in_cache_key=False,
        ),
    ] = None
    timeout: Annotated[
        float | None,
        Option(
            parsers.timeout,
            Flag(
                "--timeout DURATION", Group.RESOURCES, "End an attempt after this long, such as 2h."
            ),
            in_cache_key=False,
        ),
    ] = None
    grace: Annotated[
        float,
        Option(
            parsers.duration,
            Flag(
                "--grace DURATION", Group.RESOURCES, "The time from SIGTERM to SIGKILL, if not 30s."
            ),
            in_cache_key=False,
        ),
    ] = 30.0
    retries: Annotated[
        int | None,
        Option(
            parsers.integer(0, limits.RETRIES),
            Flag(
                "--retries N",
                Group.RESOURCES,
                "Try up to N more times after an error.",
                Takes.INTEGER,
            ),
            in_cache_key=False,
        ),
    ] = None
    """None means 0, except for the consumers of shards."""

    cache: Annotated[
        CacheMode | None,
        Option(
            parsers.cache_mode,
            Flag(
                "--cache/--no-cache",
                Group.CACHE,
                "Reuse results. By default only batches do.",
                Takes.ON_OR_OFF,
            ),
            in_cache_key=False,
        ),
    ] = None
    """None means off for a single job, and on in a batch."""
    version: Annotated[
        str | None,
        Option(
            parsers.version,
            Flag("--version LABEL", Group.CACHE, "Use this label for the code in the cache key."),
            in_cache_key=True,
            is_text=True,
        ),
    ] = None
    cache_key: Annotated[
        Any,
        Option(parsers.function, in_cache_key=False, in_clone=Override.REFUSED, holds_objects=True),
    ] = None

    @property
    def need(self) -> ResourceRequest:
        """The resources that these options ask for."""
        return ResourceRequest.of(self.cpus, self.memory, self.gpus, self.gpu_memory, self.device)

    @property
    def names_environment(self) -> bool:
        """Whether the job is to have an environment built, whatever the node has."""
        return self.environment not in (None, NODE)

    def is_set(self, name: str) -> bool:
        """Return whether an option differs from its default."""
        return bool(getattr(self, name) != getattr(_DEFAULTS, name))

    def stored(self) -> "Options":
        """Return these options without the submitter's own objects."""
        return structs.replace(self, **_WITHOUT_OBJECTS)

    def updated(self, changes: Mapping[str, Any]) -> "Options":
        """Check a user's values, and return these options with them. None resets an option."""
        checked = {}
        for name, value in changes.items():
            if name not in OPTIONS:
                raise InvalidInput(f"There is no option {name!r}. {suggest(name, OPTIONS)}")
            if value is None:
                checked[name] = getattr(_DEFAULTS, name)
            else:
                checked[name] = OPTIONS[name].parse(value, name)
        updated = structs.replace(self, **checked)
        most_gpus = 0 if updated.device == "cpu" else 1
        if updated.device and updated.need.gpus > most_gpus:
            raise InvalidInput(
                f"device={updated.device!r} does not go with so many GPUs. Drop one of them."
            )
        if updated.image and updated.environment:
            raise InvalidInput("An image has its own packages. Drop either image or environment.")
        return updated


OPTIONS: Mapping[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if name in Options.__struct_fields__
}
"""The rules of each option, by its name."""

_DEFAULTS = Options()
_WITHOUT_OBJECTS = {
    name: getattr(_DEFAULTS, name) for name, option in OPTIONS.items() if option.holds_objects
}
