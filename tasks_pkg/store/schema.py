"""The stored format's version, and the fields and rules that Python and Lua have in common."""

from msgspec import structs

from tasks_pkg.curves.history import POINT, TIME
from tasks_pkg.model.pool import owners
from tasks_pkg.model.record import JobState
from tasks_pkg.model.states import Cause, Priority, Status

FORMAT = 1
"""Raise it, and add to migrations.py, only for a change that an older Jobyard would misread."""

BUDGET = 120
"""How many ordinary jobs one script may change, and its tasks as many again. See budget.lua."""

MANY_DEPENDENCIES = 20
"""A job with more than this has a watch. See dependencies/watches.lua."""

LONG_CURVE = 500
"""A curve of more points than this moves to the file store when its attempt ends."""

FOR_LUA = {
    "FORMAT": FORMAT,
    "BUDGET": BUDGET,
    "MANY_DEPENDENCIES": MANY_DEPENDENCIES,
    "LONG_CURVE": LONG_CURVE,
    "POINT_SIZE": POINT.size,
    "TIME_SIZE": TIME.size,
    "UNKNOWN_OWNER": owners.UNKNOWN,
    "HALF_LIFE": owners.HALF_LIFE,
    "DAY": owners.DAY,
    "DAYS_KEPT": owners.DAYS_KEPT,
    "JOB_FIELDS": {field.name: field.encode_name for field in structs.fields(JobState)},
    "FINAL": {status: status.final for status in Status},
    "ACTIVE": {status: True for status in Status if status.active},
    "SPOILS_OUTPUT": {cause: True for cause in Cause if cause.spoils_output},
    "ERRORS": {cause: True for cause in Cause if cause.is_error},
    "BLAMELESS": {cause: True for cause in Cause if cause.is_blameless},
    "PRIORITY_RANKS": {priority: priority.rank for priority in Priority},
}
"""What Lua gets from `require('store.schema')`."""
