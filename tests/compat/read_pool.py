"""Prints, as JSON, all that the public API reads from the recorded pool. Either version runs it."""

import hashlib
import json
import tempfile

from tasks_pkg import JobFailed, JobStopped, Pool


def fields(record, names):
    return {name: getattr(record, name) for name in names.split()}


def digest(data):
    return hashlib.sha256(data).hexdigest()


def read_outcome(job):
    try:
        result = job.result()
    except (JobFailed, JobStopped) as error:
        return {"error": type(error).__name__, "cause": repr(error.__cause__)}
    return {"result": repr(result.values if job.name == "map" else result)}


def read_job(job):
    found = fields(job, "name queue project tags params configs cached source parent status")
    found |= fields(job, "worker iterations")
    if not job.status.active:  # An open attempt's time goes on growing.
        found["elapsed"] = job.elapsed
    if job.status.final:
        found |= read_outcome(job)
    found["attempts"] = [
        fields(attempt, "number worker started ended cause detail peak gpu_peak")
        | {"log": job.logs(tail=20, attempt=attempt.number)}
        for attempt in job.attempts
    ]
    found["log"] = digest(job.logs().encode())
    found["metrics"] = [
        [name, fields(job.metric(name), "min max last"), job.history(name)]
        for name in sorted(job.metrics)
    ]
    with tempfile.TemporaryDirectory() as folder:
        found["files"] = [
            [name, digest(job.download(name, folder).read_bytes())] for name in job.files()
        ]
    return found | {"left_out": job.left_out(), "packages": job.packages()}


def read_batch(batch):
    rows = batch.table()
    if any(job.status.active for job in batch):
        rows = [row | {"time": None} for row in rows]
    return fields(batch, "id name") | {
        "jobs": [job.id for job in batch],
        "counts": batch.counts(),
        "table": rows,
    }


def read_shards(shards):
    return fields(shards, "id finished") | {
        "progress": fields(shards.progress(), "todo doing done failed counters"),
        "failures": [
            fields(failure, "name start end epoch kind version message")
            for failure in shards.failures()
        ],
    }


def read_pool(pool):
    filters = {
        "all": {},
        "status": {"status": ["failed", "stopped"]},
        "queue": {"queue": "later"},
        "project": {"project": "vision"},
        "tag": {"tag": ["first", "best"]},
        "limit": {"limit": 3},
    }
    return {
        "jobs": {job.id: read_job(job) for job in pool.list_jobs()},
        "listings": {
            name: [job.id for job in pool.list_jobs(**given)] for name, given in filters.items()
        },
        "batches": [read_batch(batch) for batch in pool.list_batches()],
        "shards": [read_shards(shards) for shards in pool.list_shards()],
    }


if __name__ == "__main__":
    print(json.dumps(read_pool(Pool())))
