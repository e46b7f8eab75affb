"""Nothing that a job tells its supervisor is dropped in silence."""

import resource

from tasks_pkg import current_job


def test_one_call_with_too_many_names_keeps_the_first_and_leaves_a_note(pool):
    names = [f"validation/accuracy/of_class_{number:04}" for number in range(6000)]
    job = pool.submit(lambda: current_job().log(dict.fromkeys(names, 0.5), step=3))
    job.result()
    assert sorted(job.metrics) == names[:1000]
    assert job.history(names[999]) == [(3, 0.5)]
    assert "Only the first 1,000 names" in job.logs()


def test_a_very_long_name_of_a_metric_is_cut(pool):
    job = pool.submit(lambda: current_job().log({"😀" * 300_000: 1, "loss": 2}))
    job.result()
    assert set(job.metrics) == {"😀" * 197 + "...", "loss"}


def test_a_very_long_name_of_a_stage_is_cut(pool):
    def work():
        with current_job().stage("s" * 300_000):
            pass

    job = pool.submit(work)
    job.result()
    [stage] = pool._connection.store.outputs.stages(job.attempts[0])
    assert stage.name == "s" * 197 + "..."


def test_metrics_that_cannot_be_sent_leave_one_note(pool):
    def log_with_no_descriptor_left():
        job, before = current_job(), resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, before[1]))
        job.log(loss=1)
        job.log(loss=2)
        resource.setrlimit(resource.RLIMIT_NOFILE, before)

    job = pool.submit(log_with_no_descriptor_left)
    job.result()
    assert job.logs().count("lost: [Errno 24] Too many open files") == 1
