"""Linux limits the size of a command's words and variables together."""

import pytest

from tasks_pkg import InvalidInput, JobFailed

WORD = "x" * 100_000
TOO_MANY = 70
"""This many words are beyond the limit however large the stack may grow."""


def test_words_that_are_too_large_together_are_refused_at_submission(pool):
    with pytest.raises(InvalidInput, match=r"71 words take 7(\.0)? MB together.*in a file"):
        pool.run(["true", *[WORD] * TOO_MANY])
    assert pool.list_jobs() == []


def test_variables_that_are_too_large_together_fail_the_job_with_that_cause(pool):
    job = pool.options(env={f"V{number}": WORD for number in range(TOO_MANY)}).run(["true"])
    with pytest.raises(JobFailed, match=r"environment variables take .* together"):
        job.result()


def test_a_command_just_within_the_usual_limit_runs(pool):
    pool.run(["true", *[WORD] * 20]).result()
