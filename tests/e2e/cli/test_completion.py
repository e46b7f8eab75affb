from tests.support.cluster import jobyard


def complete(line):
    env = {"_JOBYARD_COMPLETE": "complete_bash", "COMP_WORDS": line}
    done = jobyard(env=env | {"COMP_CWORD": str(line.count(" "))})
    assert not done.stderr
    return done.stdout.split()


def test_the_shell_completes_commands_flags_and_states():
    assert complete("jobyard pr") == ["prune"]
    assert complete("jobyard run --gpu") == ["--gpus", "--gpu-memory"]
    assert complete("jobyard ls -s fa") == ["failed"]


def test_the_shell_completes_what_the_pool_has(cluster):
    cluster.worker("gpu,default")
    [worker] = cluster.pool.list_workers()
    drafts = cluster.pool.options(draft=True)
    for name in ("grid", "grid", "grid $two"):
        [job] = drafts.options(name=name).sweep("true", x=[1])
    assert complete(f"jobyard logs {job.id[:6]}") == [job.id]
    assert complete("jobyard table g") == complete("jobyard stop g") == ["grid"]
    assert complete("jobyard run -q g") == ["gpu"]
    assert complete("jobyard pause g") == ["gpu", "grid"]
    assert complete("jobyard drain w") == [worker.name]


def test_completion_starts_no_pool(embedded):
    assert complete("jobyard table g") == []
    assert not (embedded / "pool").exists()
