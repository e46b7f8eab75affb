"""What must hold in the store between any two scripts."""

import fnmatch
import json
import re
from collections import Counter, defaultdict

import pytest

from tasks_pkg.celery_bridge.formats import REPLY_EXCHANGE, TICKET_TASK
from tasks_pkg.store import keys

BACKEND_STATUS = {
    "created": "PENDING",
    "queued": "PENDING",
    "running": "STARTED",
    "stopping": "STOPPING",
    "completed": "SUCCESS",
    "failed": "FAILURE",
    "stopped": "REVOKED",
}

# One script, so that the picture is of one moment while workers go on.
_PICTURE = """
local picture = {}
for _, name in ipairs(redis.call('KEYS', 'jobyard:*')) do
  local kind, value = redis.call('TYPE', name).ok, true
  if string.find(name, '^jobyard:job:') then
    value = redis.call('HGET', name, 'head')
  elseif string.find(name, '^jobyard:output:') or string.find(name, '^jobyard:node:')
    or name == 'jobyard:molds' then
    value = redis.call('HKEYS', name)
  elseif name == 'jobyard:sharers' or name == 'jobyard:latest'
    or string.find(name, '^jobyard:cache:') or name == 'jobyard:suspects'
    or name == 'jobyard:owners' or name == 'jobyard:owners:holdings'
    or (string.find(name, '^jobyard:shards:') and kind == 'hash')
    or string.find(name, '^jobyard:flight:') or string.find(name, '^jobyard:batch:') then
    local flat = redis.call('HGETALL', name)
    value = {}
    for at = 1, #flat, 2 do value[flat[at]] = flat[at + 1] end
  elseif kind == 'zset' then
    value = redis.call('ZRANGE', name, 0, -1)
  elseif kind == 'set' then
    value = redis.call('SMEMBERS', name)
  end
  picture[string.sub(name, 9)] = redis.call('TTL', name) == -1 and value or 'expires'
end
for _, name in ipairs(redis.call('KEYS', 'celery-task-meta-*')) do
  picture[name] = redis.call('TTL', name) == -1
    and (string.match(redis.call('GETRANGE', name, 0, 40), '"status": ?"(%u+)"') or 'garbled')
end
return cjson.encode(picture)
"""
_INDEXES = {"jobs", "ids", "status", "queue", "project", "tag", "line", "leases", "slots"}
_INDEXES |= {"held", "members", "admitted", "dependents", "promised", "node"}
_DECLARED = re.compile(
    "|".join(".+".join(map(re.escape, key.pieces)) for key in keys.ALL.values()), re.DOTALL
)
_OF_AN_OUTPUT = ("output", "metrics", "curve", "times", "files", "curve_files", "moved_points")
_OF_AN_ATTEMPT = ("log", "tail", "parts")


def check_store(client):
    check_other_keys(client)
    picture = json.loads(client.eval(_PICTURE, 0).decode(errors="replace")) or {}
    states = [json.loads(state) for name, state in picture.items() if name.startswith("job:")]

    expected = defaultdict(set)
    for state in states:
        _check_job(state, picture)
        for index in _indexes_of(state):
            expected[index].add(state["id"])
    found = {name: set(ids) for name, ids in picture.items() if name.split(":")[0] in _INDEXES}
    for task in picture.get("backlog", ()):
        if task.startswith("links:"):
            for indexes in found, expected:
                _drop_from_dependents(indexes, task.removeprefix("links:"))
    assert found == expected
    assert set(picture.get("deadlines", ())) <= expected["leases"]

    outputs = {state.get("output") for state in states}
    outputs |= {state["id"] for state in states if state.get("has_own_curves")}
    tokens = [attempt["token"] for state in states for attempt in _logged(state)]
    _check_sharing(states, tokens, picture)
    _check_cache({state["id"]: state for state in states}, picture)
    _check_shards(states, picture)
    _check_shares(states, picture, client.sismember(_ALLOWED, _OF_THE_RELEASE))
    tokens = set(tokens)
    assert "damaged" not in picture, client.hgetall(keys.damaged())
    # Until the backlog is done, it stands for the files and the logs that are being discarded.
    for task in picture.get("backlog", ()):
        kind, _, subject = task.partition(":")
        {"files": outputs, "log_parts": tokens}.get(kind, set()).add(subject)
    for name, value in picture.items():
        kind, _, rest = name.partition(":")
        is_ours = not name.startswith("celery-task-meta-")
        assert not is_ours or _DECLARED.fullmatch(keys.PREFIX + name), f"{name} is not declared"
        assert (value == "expires") == (kind == "done"), f"{name} has the wrong lifetime"
        assert kind not in _OF_AN_OUTPUT or rest.split(":")[0] in outputs, f"{name} is orphaned"
        assert kind not in _OF_AN_ATTEMPT or rest in tokens, f"{name} is orphaned"
        if kind == "line":
            assert rest in picture["lines"]


def _drop_from_dependents(indexes, job):
    """Leave out a job that the backlog is still adding to its dependencies' lists, or removing."""
    for name in [name for name in indexes if name.startswith("dependents:")]:
        indexes[name].discard(job)
        if not indexes[name]:
            del indexes[name]


def _check_job(state, picture):
    status, attempts = state["status"], state.get("attempts", [])
    assert picture.get(f"celery-task-meta-{state['id']}") == BACKEND_STATUS[status], state
    still_open = [attempt for attempt in attempts if "ended" not in attempt]
    assert still_open == (attempts[-1:] if status in ("running", "stopping") else []), state
    assert ("stop" in state) == (status == "stopping"), state
    assert ("ticket" in state) + ("hold" in state) == (status == "queued"), state
    has_result = "json" in picture.get(f"output:{state.get('output')}", ())
    assert has_result == (status == "completed"), state
    if status == "completed":
        assert _logged(state)[-1]["cause"] == "completed", state
    if state.get("hold") == "resources":
        assert state["gate"] in picture[f"needs:{state['queue']}"], state
    if state.get("hold") == "max_parallel" and "backlog" not in picture:
        batch = picture[f"batch:{state['batch']}"]
        is_full = len(picture.get(f"admitted:{state['batch']}", ())) >= int(batch["max_parallel"])
        assert is_full or "paused" in batch or "paused_until" in batch, state


def _logged(state):
    return state.get("attempts", []) + state.get("source", {}).get("attempts", [])


def _check_sharing(states, tokens, picture):
    holders = Counter(f"output:{state['output']}" for state in states if "output" in state)
    holders.update(f"log:{token}" for token in tokens)
    holders.update(f"mold:{state['mold']}" for state in states)
    assert set(picture.get("molds", ())) == {state["mold"] for state in states}
    others = {name: str(count - 1) for name, count in holders.items() if count > 1}
    assert picture.get("sharers", {}) == others


def _check_cache(states, picture):
    entered = set()
    for name, value in picture.items():
        kind, _, key = name.partition(":")
        for field, content in value.items() if kind in ("cache", "flight", "latest") else ():
            state = states[field if kind == "cache" else content]
            assert state["key"] == (key or field), state
            if kind == "cache":
                entered.add(field)
                assert (state["status"], state["output"]) == (
                    "completed",
                    json.loads(content)["output"],
                )
            elif kind == "flight":
                assert _is_under_way(state), state
    assert entered == set(picture.get("entries", ()))
    for state in () if "backlog" in picture else states.values():
        if state.get("hold") == "identical":
            assert _is_under_way(states[state["awaited"]]), state
        elif state.get("hold") == "dependency" and state["awaited"].startswith("job"):
            assert states[state["awaited"][4:]]["status"] not in ("completed", "failed", "stopped")


def _check_shards(states, picture):
    """Each shard that has been made is in one place, and each hand-out has one live holder."""
    sets, held = picture.get("shard_sets", []), defaultdict(set)
    assert {name.split(":")[1] for name in picture if name.startswith("shards:")} == set(sets)
    for set_id in sets:
        fields = picture[f"shards:{set_id}"]
        todo, doing, failed, history = (
            picture.get(f"shards:{set_id}:{part}", {})
            for part in ("todo", "doing", "failed", "history")
        )
        pending = [shard for shard in todo if ":" in shard]
        for hand_out, text in doing.items():
            held[f"holder:{json.loads(text)['holder']}"].add(f"{set_id}:{hand_out}")
            pending.append(json.loads(text)["shard"])
        assert len({*pending, *failed}) == len(pending) + len(failed)
        assert set(history) <= set(pending)
        made = sum(int(count) for name, count in fields.items() if name.startswith("made:"))
        assert made == len(pending) + len(failed) + int(fields.get("done", 0))
    assert {name: set(ids) for name, ids in picture.items() if name.startswith("holder:")} == held
    attempts = [attempt for state in states for attempt in _logged(state)]
    tokens = {attempt["token"] for attempt in attempts if "ended" not in attempt}
    assert set(picture.get("suspects", ())) <= tokens
    leaving = {task.split()[0] for task in picture.get("backlog", ())}
    holders = {name.removeprefix("holder:") for name in held.keys() - leaving}
    assert holders <= {*tokens, *picture.get("holders", ())}


def _check_shares(states, picture, has_release):
    """Each owner holds the sum of their jobs' holdings, and those are of the jobs under way."""
    holdings = {job: json.loads(text) for job, text in picture.get("owners:holdings", {}).items()}
    if not has_release:
        assert set(holdings) == {*picture.get("leases", ()), *picture.get("promised", ())}
        with_room = {state["id"] for state in states if state.get("gate", "").startswith("room:")}
        assert with_room <= set(picture.get("making_room", ()))
    assert set(picture.get("making_room:kept", ())) == set(picture.get("making_room", ()))
    preemptible = {job for job, holding in holdings.items() if holding.get("preemptible")}
    assert set(picture.get("owners:preemptible", ())) == preemptible
    for owner, text in picture.get("owners", {}).items():
        own = [holding for holding in holdings.values() if holding["owner"] == owner]
        firm = [holding for holding in own if not holding.get("preemptible")]
        parts = {
            "held": own,
            "preemptible": [holding for holding in own if holding.get("preemptible")],
            "waiting": [holding for holding in firm if not holding["amounts"]["slots"]],
        }
        for name, part in parts.items():
            expected = sum((Counter(holding["amounts"]) for holding in part), Counter())
            assert json.loads(text).get(name, {}) == pytest.approx(dict(expected), abs=1e-4), owner


def _is_under_way(state):
    waits_for_a_worker = "ticket" in state or state.get("hold") == "resources"
    return waits_for_a_worker or state["status"] in ("running", "stopping")


def _indexes_of(state):
    yield from ("jobs", "ids", f"status:{state['status']}")
    yield from (f"queue:{state['queue']}", f"project:{state['project']}")
    yield from (f"tag:{tag}" for tag in state.get("tags", ()))
    if "ticket" in state:
        yield "promised" if "node" in state else f"line:{state['queue']}:{state['priority']}"
    if "node" in state:
        assert _is_under_way(state), state
        yield f"node:{state['node']}"
    if "gate" in state:
        yield f"held:{state['gate']}"
    yield from (f"dependents:{dependency['id']}" for dependency in state.get("after", ()))
    if "batch" in state:
        yield from (f"members:{state['batch']}", f"members:{state['batch']}:{state['status']}")
        if _is_under_way(state):
            yield f"admitted:{state['batch']}"
    if state["status"] in ("running", "stopping"):
        yield from ("leases", f"slots:{state['attempts'][-1]['worker_id']}")


_ALLOWED = "tests:allowed"
_OF_THE_RELEASE = "_kombu.binding*"
"""Tests allow these keys where the release runs, whose scripts count no holdings either."""
# The keys that `_PICTURE` leaves out. A list comes with its next item, and a sorted set whole.
_OTHER_KEYS = """
local found = {}
for _, name in ipairs(redis.call('KEYS', '*')) do
  local is_entry = string.find(name, '^celery%-task%-meta%-')
  local has_job = is_entry and redis.call('EXISTS', 'jobyard:job:' .. string.sub(name, 18)) == 1
  if not (has_job or string.find(name, '^jobyard:')) then
    local kind, content = redis.call('TYPE', name).ok, ''
    if kind == 'list' then
      content = redis.call('LINDEX', name, -1)
    elseif kind == 'zset' then
      content = table.concat(redis.call('ZRANGE', name, 0, -1), ' ')
    end
    table.insert(found, { name, content, redis.call('TTL', name) })
  end
end
return found
"""


def allow_keys(client, *patterns):
    """Let `check_store` pass over keys that a test, or a program that it runs, has put there."""
    client.sadd(_ALLOWED, *patterns)


def check_other_keys(client):
    """Outside `jobyard:`, a server holds only tickets, backend entries and replies under way."""
    allowed = [_ALLOWED, *(pattern.decode() for pattern in client.smembers(_ALLOWED))]
    for name, content, lifetime in client.eval(_OTHER_KEYS, 0):
        name, content = name.decode(errors="replace"), content.decode(errors="replace")
        is_celerys = name.startswith("celery-task-meta-") or REPLY_EXCHANGE in name
        assert (
            f'"{TICKET_TASK}"' in content
            or (is_celerys and lifetime >= 0)
            or name == f"_kombu.binding.{REPLY_EXCHANGE}"
            or (name, content) == ("_kombu.binding_deadlines", REPLY_EXCHANGE)
            or any(fnmatch.fnmatchcase(name, pattern) for pattern in allowed)
        ), f"{name!r} is left over. If the test put it there, call allow_keys."
