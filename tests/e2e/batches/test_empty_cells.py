"""An empty cell gives a command nothing."""

import pytest

from tests.support.cluster import jobyard

ARGV = ["printf", "[%s]", "{r1}", "{r2}", "--mate={r2}"]
FILES = {
    "a.csv": "r1,r2\na.fq,b.fq\nc.fq,\n",
    "a.tsv": "r1\tparams.r2\na.fq\tb.fq\nc.fq\t \n",
    "a.yaml": "- {r1: a.fq, r2: b.fq}\n- {r1: c.fq}\n",
    "a.toml": 'points = [{r1 = "a.fq", r2 = "b.fq"}, {r1 = "c.fq"}]',
}
PRINTED = ["[a.fq][b.fq][--mate=b.fq]", "[c.fq][--mate=]"]


def printed(batch):
    batch.wait()
    return [job.logs().strip() for job in batch]


def run_file(pool, project, name, text, command):
    project.write({name: text})
    done = jobyard("batch", name, "--", *command)
    return printed(pool.get_batch(done.stdout.strip())), done.stderr


@pytest.mark.parametrize("name", FILES)
def test_an_empty_cell_gives_nothing_and_the_user_is_told(pool, project, name):
    found, said = run_file(pool, project, name, FILES[name], ARGV)
    assert found == PRINTED
    assert "{r2} is empty in 1 of 2 jobs" in said


@pytest.mark.parametrize("column", ["r2", "params.r2"])
def test_so_does_a_column_that_is_empty_in_every_row(pool, project, column):
    line = "printf '[%s]' {r1} {r2} {other}"
    found, _ = run_file(pool, project, "a.csv", f"r1,{column}\nc.fq,\n", [line])
    assert found == ["[c.fq][{other}]"]


def test_so_does_a_missing_value_of_a_data_frame(pool):
    import pandas as pd

    frame = pd.DataFrame({"r1": ["a.fq", "c.fq"], "r2": ["b.fq", None], "r3": float("nan")})
    assert printed(pool.submit_batch([*ARGV, "{r3}"], frame)) == PRINTED


def test_a_cached_run_that_got_the_braces_does_not_stand_in_for_an_empty_cell(pool):
    single, paired = {"r1": "c.fq"}, {"r1": "a.fq", "r2": "b.fq"}
    assert printed(pool.submit_batch(ARGV, [single])) == ["[c.fq][{r2}][--mate={r2}]"]
    assert printed(pool.submit_batch(ARGV, [paired, single])) == PRINTED


def test_null_and_empty_text_are_values_and_a_points_name_is_no_parameter(pool, project):
    text = "name,r2\none,null\ntwo,''\n"
    found, said = run_file(pool, project, "a.csv", text, ["printf", "[%s]", "{name}", "{r2}"])
    assert found == ["[{name}][null]", "[{name}][]"]
    assert "{r2} gives the word null" in said
    assert "Give the parameter as params.name" in said


def test_a_function_uses_its_default_for_what_a_point_leaves_out(pool):
    def align(r1, r2="unpaired"):
        return r2

    batch = pool.submit_batch(align, [{"r1": "a.fq", "r2": "b.fq"}, {"r1": "c.fq"}])
    assert [job.result() for job in batch] == ["b.fq", "unpaired"]
