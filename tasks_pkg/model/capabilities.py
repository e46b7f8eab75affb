"""What a job requires of a worker, so that no worker runs a job that it does not understand.

A capability is a name. Each option that is newer than Jobyard 0.1 is one, without further work: a
job that sets the option requires it, and a worker whose table has the option supports it. The
exceptions are `note`, which no worker looks at, and `image`, for which a node also needs a
container runtime. Two more capabilities are newer ways of writing a command. The last is for a
job whose code or arguments are on the pool's file server.
"""

from collections.abc import Collection, Iterable

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import OPTIONS
from tasks_pkg.model.places import images
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.targets.commands import spreads_a_list

ENVIRONMENT, IMAGE = "environment", "image"
FLAG_STYLES, LIST_PLACEHOLDERS = "flag_styles", "list_placeholders"
FILE_SERVER = "file_server"

OPTIONS_OF_EVERY_VERSION = frozenset(
    """
    after always cache cache_key callbacks configs cpus device draft env flags gpu_memory gpus grace
    in_place inputs max_parallel memory metrics name preload priority project queue retries shuffle
    tags timeout version
    """.split()  # noqa: SIM905 - a list would take a line for each
)
"""Those of Jobyard 0.1, whose workers list no capabilities. Never add to this."""


def supported() -> tuple[str, ...]:
    """Return the capabilities of this version of Jobyard."""
    options = {name for name, option in OPTIONS.items() if option.concerns_workers}
    return *sorted(options - OPTIONS_OF_EVERY_VERSION), FLAG_STYLES, LIST_PLACEHOLDERS, FILE_SERVER


def required_by(spec: Spec) -> tuple[str, ...]:
    """Return the capabilities that a worker needs in order to run a job."""
    options, target = spec.options, spec.target
    is_command = isinstance(target, Command)
    required = [
        name
        for name in supported()
        if name in OPTIONS
        and options.is_set(name)
        and (is_command or not OPTIONS[name].only_commands)
    ]
    if options.image and (runtime := images.only_runtime_of(options.image)):
        required.append(runtime)
    if is_command and isinstance(options.flags, str):
        required.append(FLAG_STYLES)
    if isinstance(target, Command) and spreads_a_list(target.line, spec.params):
        required.append(LIST_PLACEHOLDERS)
    return tuple(required)


def of_node(runtimes: Collection[str]) -> tuple[str, ...]:
    """Return the capabilities of a worker whose node has these container runtimes."""
    return *(name for name in supported() if runtimes or name != IMAGE), *runtimes


def missing(required: Iterable[str], available: Iterable[str]) -> list[str]:
    """Return the required capabilities that are not available."""
    return sorted(set(required).difference(available))


def require_support(job: str, required: Iterable[str]) -> None:
    """Refuse to clone or run a job that requires a capability which this version lacks."""
    if unknown := missing(required, of_node(images.RUNTIMES)):
        raise InvalidInput(
            f"Job {job} uses {', '.join(unknown)}, which this version of Jobyard does not know. "
            "Upgrade Jobyard here."
        )
