"""Takes the values of a job's secrets from the submitter's own variables."""

from collections.abc import Mapping, Sequence

from tasks_pkg.model.codec import encode
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import check_argument
from tasks_pkg.model.options.parsers import own_variable
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.values import limits


def read_secrets(names: Sequence[str], inherited: Mapping[str, str]) -> dict[str, str]:
    """Return each secret's value. One that is not `inherited` from a parent must be set here."""
    values = {}
    for name in names:
        value = inherited[name] if name in inherited else own_variable(name)
        if len(value.strip()) < limits.SHORTEST_SECRET:
            raise InvalidInput(
                f"The secret {name} has fewer than {limits.SHORTEST_SECRET} characters, so masking "
                "it would garble the job's log. Check its value, or pass it with env (-e)."
            )
        values[name] = check_argument(value, f"The secret {name}")
    return values


def refuse_shown_secrets(spec: Spec) -> None:
    """Refuse a job that also has a secret's value in a place which everyone can see."""
    if not spec.secrets:
        return
    options = spec.options
    places = {
        "command": spec.target.line if isinstance(spec.target, Command) else "",
        "parameters": spec.params,
        "env": options.env,
        "configs": options.configs,
        "labels": [options.name or "", options.project or "", options.note or "", *options.tags],
    }
    for name, value in spec.secrets.items():
        if name in options.env:
            raise InvalidInput(f"{name} is both in env and a secret. Keep one.")
        for place, content in places.items():
            if encode(value.strip())[1:-1] in encode(content):
                raise InvalidInput(
                    f"The value of the secret {name} is in the job's {place}, where it would be "
                    f"shown. Have the job read the variable, as with '${name}' in single quotes."
                )
