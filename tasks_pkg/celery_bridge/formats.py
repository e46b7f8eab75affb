"""Celery's and kombu's names and message formats. Clients use this without importing Celery."""

import base64
import json
import re
from typing import NamedTuple

from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.model.states import Priority

TICKET_TASK = "jobyard.run"
TICKET_SEPARATOR = "."
"""A job's first ticket has the job's id. Later ones add this and their number."""
PRIORITY_STEPS = {priority: 3 * priority.rank for priority in Priority}
"""kombu keeps a Redis list for each of the priorities 0, 3, 6 and 9, and reads the lowest first."""
PRIORITY_SEPARATOR = "\x06\x16"
REPLY_EXCHANGE = "reply.celery.pidbox"
"""It routes the replies to control commands. The name of each asker's queue ends with it."""
BACKEND_PREFIX = "celery-task-meta-"
"""A task's id follows this, in the key of its entry in the result backend."""
BINDINGS = "_kombu.binding."
PERMANENT_BINDINGS = "_kombu.binding_permanent."
"""An exchange's name follows these two, in the keys that list its queues."""

FOR_LUA = {
    "BACKEND_PREFIX": BACKEND_PREFIX,
    "BINDINGS": BINDINGS,
    "PERMANENT_BINDINGS": PERMANENT_BINDINGS,
    "TICKET_TASK": TICKET_TASK,
    "TICKET_SEPARATOR": TICKET_SEPARATOR,
    "PRIORITY_STEPS": PRIORITY_STEPS,
    "PRIORITY_SEPARATOR": PRIORITY_SEPARATOR,
}
"""What Lua gets from `require('celery_bridge.formats')`."""

_TICKET_ID = re.compile(rf"([0-9a-f]{{{ID_LENGTH}}})(?:{re.escape(TICKET_SEPARATOR)}\d+)?")


class Revoke(NamedTuple):
    """A job that one of Celery's revoke broadcasts names."""

    job: str
    request_id: str
    """It is the same for everyone who hears the broadcast, so the revoke takes effect once."""


def control_channel(db: int) -> str:
    """Return the channel on which kombu broadcasts Celery's control commands."""
    return f"/{db}.celery.pidbox"


def revokes_in(broadcast: bytes) -> list[Revoke]:
    """Return the jobs whose tickets a control command revokes or terminates."""
    try:
        message = json.loads(broadcast)
        command = json.loads(base64.b64decode(message["body"]))
        if command["method"] not in ("revoke", "terminate"):
            return []
        tickets = command["arguments"]["task_id"]
        tag = message["properties"]["delivery_tag"]
        matches = map(_TICKET_ID.fullmatch, [tickets] if isinstance(tickets, str) else tickets)
        return [Revoke(match[1], f"{tag}:{match[1]}") for match in matches if match]
    except (ValueError, LookupError, TypeError):
        return []
