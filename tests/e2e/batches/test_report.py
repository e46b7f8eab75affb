import csv
import io
import json
from html.parser import HTMLParser

import pytest

from tasks_pkg import Point, current_job
from tasks_pkg.tables.export import write_csv

NASTY = "</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.figures = [], "", None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        tag, attrs = self.tags[-1] if self.tags else ("", {})
        if attrs.get("id") == "figures" and self.figures is None:
            self.figures = json.loads(data)
        elif tag not in ("script", "style"):
            self.text += data


def train(lr, note):
    with current_job().stage("load"):
        pass
    with current_job().stage(f"fit {note}"):
        for step in range(3):
            current_job().log(step=step, acc=lr * step, **{note: float("nan")})
        if lr > 2:
            raise ValueError(note)


@pytest.fixture
def page(pool):
    points = [
        {"lr": 1, "note": NASTY},
        {"lr": 2, "note": NASTY},
        Point({"lr": 3, "note": NASTY}, name="<b>"),
    ]
    batch = pool.options(name=NASTY).submit_batch(train, points)
    batch.wait()
    return Page(batch.report("out/report.html").read_text())


def test_a_report_needs_no_network_and_runs_none_of_the_users_text(page):
    names = [tag for tag, _ in page.tags]
    assert names.count("script") == 3
    assert "img" not in names
    assert not any({"src", "href"} & set(attrs) for _, attrs in page.tags)
    assert "<" not in json.dumps(page.figures)


def test_a_report_lists_the_jobs_the_best_point_and_the_failures(page):
    assert [tag for tag, _ in page.tags].count("tr") == 4
    for words in (
        "3 jobs: 2 completed, 1 failed",
        "Highest acc: 4, with lr=2",
        "raise ValueError(note)",
    ):
        assert words in page.text
    assert f"In the stage 'fit {NASTY}': ValueError" in page.text


def test_a_report_plots_curves_parameters_the_timeline_and_stages(page):
    curves, _, against, timeline, stages = page.figures
    assert [trace["y"][:3] for trace in curves["data"]] == [[0, 1, 2], [0, 2, 4], [0, 3, 6]]
    assert (against["data"][0]["x"], against["data"][0]["y"]) == ([1, 2], [2, 4])
    assert {trace["name"]: len(trace["x"]) for trace in timeline["data"]} == {
        "completed": 2,
        "failed": 1,
    }
    assert [len(box["x"]) for box in stages["data"]] == [3, 3]


def diverge(lr, seed):
    for step in range(3000):
        odd = {(1, 1, 1234): 500, (1, 2, 2345): float("nan")}
        current_job().log(step=step, loss=odd.get((lr, seed, step), lr + seed))


def test_a_report_over_seeds_has_bands_that_keep_a_spike_and_marks_a_nan(pool):
    batch = pool.sweep(diverge, lr=[1, 2], seed=range(3))
    batch.wait()
    page = Page(batch.report("report.html", min="loss:max", over="seed").read_text())
    assert "Lowest mean loss:max: 3.0 ± 1.0, with lr=2 (3 of 3 runs)" in page.text
    area, mean, _, _, marks = page.figures[0]["data"]
    assert (max(area["y"]), area["x"][area["y"].index(500)], min(area["y"])) == (500, 1234, 1)
    assert (mean["name"], mean["y"][0], marks["x"]) == ("lr=1", pytest.approx(2), [2345])
    assert page.figures[1]["data"][0]["error_y"]["array"][1] == pytest.approx(1)

    single = Page(pool.compare(batch[1], batch[3]).report("report.html").read_text())
    assert max(filter(None, single.figures[0]["data"][0]["y"])) == 500
    assert "--over seed" in single.text


def test_among_many_grey_lines_the_one_with_the_spike_has_its_name(pool):
    batch = pool.sweep(diverge, lr=[1, 2], seed=range(6))
    batch.wait()
    lines = Page(batch.report("report.html").read_text()).figures[0]["data"]
    assert [line["hovertext"] for line in lines if 500 in line["y"]] == ["lr=1 seed=1"]


def test_a_report_is_not_shipped_with_later_jobs_but_another_page_is(pool, project):
    project.write({"index.html": "<html>"})
    batch = pool.sweep("true {x}", x=[1])
    batch.report("report.html")
    job = pool.run("ls *.html")
    job.result()
    assert job.logs().split()[0] == "index.html"
    assert job.left_out() == {"report.html": "is a report that Jobyard wrote"}


def test_text_in_csv_cannot_become_a_formula_and_numbers_stay_numbers():
    row = {
        "=a": "=1+1",
        "b": "-x",
        "c": " @x",
        "d": -1.5,
        "e": "a;+b",
        "f": None,
        "g": [1],
        "h": "a-b",
    }
    write_csv([row], list(row), file := io.StringIO())
    header, cells = csv.reader(io.StringIO(file.getvalue()))
    assert header[0] == "'=a"
    assert cells == ["'=1+1", "'-x", "' @x", "-1.5", "a;'+b", "", "[1]", "a-b"]
