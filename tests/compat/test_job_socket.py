"""A command's Python may have another version of Jobyard than its worker has."""

import pytest

TRAIN = """
import json, os, tasks_pkg

job = tasks_pkg.current_job()
with job.stage("fit", cpus=1) as device:
    job.log(step=0, loss=0.5)
with open("model", "w") as file:
    file.write("weights")
job.save("model")
print(json.dumps({"device": device, "configs": job.configs, "package": tasks_pkg.__file__}))
"""

CONSUME = """
import sys, tasks_pkg

shards = tasks_pkg.Shards(sys.argv[1])
shards.take().fail("It is tried again.")
shards.add({"more": 5})
for shard in shards:
    shard.done({"records": shard.end - shard.start})
assert shards.progress().done == 4 and shards.failures() == []
"""

either_way = pytest.mark.parametrize(
    ("worker", "python"), [("release", "today"), ("today", "release")]
)


@either_way
def test_current_job_works_under_a_worker_of_the_other_version(request, cluster, worker, python):
    request.getfixturevalue(worker).worker(cluster)
    installation = request.getfixturevalue(python)
    pool = cluster.pool.options(configs={"settings": {"lr": 0.1}})

    job = pool.run([str(installation.python), "-I", "-c", TRAIN])

    result = job.result(45)
    assert result.pop("package").startswith(str(installation.folder))
    assert result == {"device": "cpu", "configs": {"settings": {"lr": 0.1}}}
    assert job.metric("loss").last == 0.5


@either_way
def test_shards_work_under_a_worker_of_the_other_version(request, cluster, worker, python):
    request.getfixturevalue(worker).worker(cluster)
    installation = request.getfixturevalue(python)
    shards = cluster.pool.shards({"data": 25}, size=10)

    cluster.pool.run([str(installation.python), "-I", "-c", CONSUME, shards.id]).result(45)

    assert shards.progress().counters == {"records": 30}
