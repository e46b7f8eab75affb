"""Every key and channel that Jobyard uses in Redis. Lua calls these by the same names.

Some patterns use older words than their names do. They are part of the stored format.
"""

import re

PREFIX = "jobyard:"


class Key:
    """A pattern of keys. Calling it with a value for each placeholder gives one key."""

    def __init__(self, pattern: str) -> None:
        self.pieces = re.split(r"\{\w+\}", PREFIX + pattern)
        """The fixed text around the placeholders."""
        self._template = "%s".join(self.pieces)

    def __call__(self, *values: str) -> str:
        return self._template % values


# The pool.
format = Key("format")  # the version of this layout
migrating_from = Key("migrating_from")  # the old format, until a migration has finished
sequence = Key("sequence")  # a counter that orders submissions, tickets and cache entries
applied = Key("done:{request_id}")  # a user's request took effect; holds its reply for ten minutes
backlog = Key("backlog")  # sorted set: the KIND:SUBJECT of unfinished tasks, with their cursors
nothing = Key("nothing")  # never exists; see allow_when_oom in scripting/call.lua

# Jobs. The indexes are sorted sets of ids, in the order of submission.
job = Key("job:{job}")  # hash: its JobState as "head", its SpecOverrides as "spec", and any "watch"
damaged = Key("damaged")  # hash: what is wrong with each record that could not be used
spec_templates = Key("molds")  # hash: the parts of specs that jobs share, by digest
ids = Key("ids")  # sorted by id, for finding a job from the start of its id
jobs = Key("jobs")
by_status = Key("status:{status}")
by_queue = Key("queue:{queue}")
by_project = Key("project:{project}")
by_tag = Key("tag:{tag}")
dependents = Key("dependents:{id}")  # the jobs that depend on a job, a batch or a set of shards
pending_links = Key("linking:{job}")  # list: dependencies whose dependents are yet to be updated

# Queued jobs.
ready = Key("line:{queue}:{priority}")  # sorted set: jobs that have a ticket, by their place
ready_indexes = Key("lines")  # set: the QUEUE:PRIORITY of each of those
wait_list = Key("held:{name}")  # sorted set: jobs that are held for one reason
limited_groups = Key("gates")  # set: the wait lists of lifecycle/limits.lua that are in use
paused_queues = Key("paused")  # set

# Attempts and workers.
leases = Key("leases")  # sorted set: jobs with an open attempt, by the end of its lease
deadlines = Key("deadlines")  # sorted set: the same, by when the monitor is to end it
workers = Key("workers")  # sorted set: workers' ids, by the end of their leases
worker = Key("worker:{worker}")  # hash: its WorkerInfo, and whether it drains; also its channel
worker_jobs = Key("slots:{worker}")  # set: the jobs that it runs
round = Key("round")  # hash: the monitor's current round

# Resources.
resource_wait_lists = Key("needs:{queue}")  # set: the wait lists of jobs that ask for resources
reservations = Key("node:{node}")  # hash: each job's Reservation
node_versions = Key("nodes")  # hash: how often each node's reservations have been set
unclaimed_reservations = Key("promised")  # sorted set: jobs, by when they must be claimed
worker_queue = Key("tickets:{worker}")  # the Celery queue for the jobs that a worker has chosen
resource_updates = Key("room")  # channel: a job waits for resources, or some were freed

# Sharing the pool.
sharing_rules = Key("sharing")  # hash: the fields of its SharingRules that have been set
standings = Key("owners")  # hash: each owner's Standing
holdings = Key("owners:holdings")  # hash: what each job adds to its owner's Standing
preemptible = Key("owners:preemptible")  # set: those of these jobs that are preemptible
awaiting_turn = Key("held:turn:{queue}:{priority}:{owner}")  # a wait list; see sharing/turns.lua
making_room = Key("making_room")  # sorted set: jobs that others yield to, by when that lapses
kept_rooms = Key("making_room:kept")  # hash: the KeptRoom of each of these

# What attempts write. An output is shared by an attempt and those that resume it.
output = Key("output:{output}")  # hash: the result or failure, and notes on attempts and paths
metrics = Key("metrics:{output}")  # hash: each metric's Curve, and the last step
curve = Key("curve:{output}:{metric}")  # string: packed points, or the outline of a moved curve
curve_times = Key("times:{output}:{metric}")  # string: the packed times of those
files = Key("files:{output}")  # hash: a JobFile for each path
log = Key("log:{token}")  # hash: the offset of the tail, and the open line
log_tail = Key("tail:{token}")  # string: the newest text
log_parts = Key("parts:{token}")  # list: references to the older text in the file store
refcounts = Key("sharers")  # hash: how many more jobs share an output, a log or a template
trash = Key("trash")  # set: references that wait to be deleted from a file store
trash_leftovers = Key("trash_leftovers")  # set: those that someone has tried and failed to delete
orphaned_uploads = Key("litter")  # sorted set: JOB/TOKEN of attempts that ended unreported

# Long curves, which workers move to the file store.
long_curves = Key("long_curves")  # hash: the outputs that have any, each with the host that ran it
host_curves = Key("long_curves:{host}")  # sorted set: one host's outputs, by when to try next
curve_files = Key("curve_files:{output}")  # hash: the reference to each moved curve's file
moved_points = Key("moved_points:{output}")  # hash: how many of each file's points still count
curve_search = Key("curve_search")  # the last job of older versions that was looked at, or "done"

# Bytes of any length, as hashes of numbered chunks, or with "stored" referring to a file.
blob = Key("blob:{sha256}")  # code and arguments
file = Key("file:{name}")  # results, files and logs that have no other file store
blobs_last_used = Key("blobs")  # sorted set: blobs, by when each was last wanted
snapshots_last_used = Key("snapshots")  # sorted set: the same for manifests

# The pool's file server.
file_server = Key("file_server")  # its ServerListing
file_requests = Key("file_requests:{token}")  # channel: requests from those who reach only Redis
file_replies = Key("file_replies:{reader}")  # channel: its answers to one of them

# Batches.
batch = Key("batch:{batch}")  # hash: its name, limits, peaks, and what its jobs have found out
batches = Key("batches")  # sorted by id
batches_by_name = Key("batches:{name}")  # sorted set, by the time of submission
members = Key("members:{batch}")  # sorted set: its jobs, in the order of their points
members_by_status = Key("members:{batch}:{status}")  # sorted set, in the order of submission
admitted = Key("admitted:{batch}")  # set: its jobs that count against max_parallel

# Events.
events = Key("events")  # stream: every change of status
batch_events = Key("events:{batch}")  # stream: those of one batch
updates = Key("job:{id}")  # channel: a job, a batch or a set of shards has changed

# The cache.
cache_bucket = Key("cache:{cache_key}")  # hash: an entry for each job that made one
in_flight = Key("flight:{cache_key}")  # hash: the dispatched or running job of each snapshot
cached_jobs = Key("entries")  # sorted set: the jobs that have an entry
cached_by_target = Key("family:{target}")  # sorted set: the same, for one function or script
latest_by_cache_key = Key("latest")  # hash: the last job of each key that has made no entry
savings = Key("savings")  # hash: the count of hits, and the time that they saved

# Shards.
shard_sets = Key("shard_sets")  # sorted by id
timed_shard_sets = Key("timed_sets")  # set: those with a timeout and shards handed out
shard_set = Key("shards:{set}")  # hash: its settings and counts
shard_plans = Key("shards:{set}:plans")  # list
shards_to_do = Key("shards:{set}:todo")  # sorted set: plans, and shards that have come back
shards_doing = Key("shards:{set}:doing")  # hash: the open hand-outs, by id
shards_failed = Key("shards:{set}:failed")  # hash: each failed shard's last message
shard_history = Key("shards:{set}:history")  # hash: the tries of each shard that has come back
shard_counters = Key("shards:{set}:counters")  # hash
shard_consumers = Key("shards:{set}:batches")  # set: the batches that `Shards.run` started
held_shards = Key("holder:{holder}")  # set: the SET:ID of each hand-out that a holder has
shard_leases = Key("holders")  # sorted set: clients that hold shards, by the end of their leases
last_returned_shards = Key("suspects")  # hash: the shard that each attempt last gave back

ALL = {name: value for name, value in globals().items() if isinstance(value, Key)}
