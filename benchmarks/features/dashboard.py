"""The dashboard in a browser: how soon it shows things, and what an open page costs its server."""

import contextlib
import math
import os
import random
import time

import psutil
from selenium.webdriver.common.keys import Keys

from benchmarks.features.record import complete_jobs
from benchmarks.stage import stage
from tasks_pkg.curves.collector import MetricDelta
from tasks_pkg.curves.history import Packed
from tasks_pkg.model.metrics import Curve, TimedSample
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import Outcome, OutputDelta
from tests.support.inside import until
from tests.support.web.browser import Page, start_firefox
from tests.support.web.dashboard import Dashboard

SHOWN, IDLE = "dashboard: on screen after, ms", "dashboard: % of a core for an idle page"
TABLE, CURVES, POINT = "the table of 10,000 jobs", "50 curves of 100,000 points", "a logged point"
SCREENS = "Runs", "Compare", "Job", "Pool"

_WAIT_FOR_FRAME = """
  const done = () => setTimeout(() => arguments[0](Date.now() / 1000));
  const look = () => (CONDITION) ? requestAnimationFrame(done) : setTimeout(look, 10);
  look();
"""
_LINES = "(document.querySelector('.plot')?.data ?? []).filter((trace) => trace.line)"


def time_until(page, condition, action, *args):
    """Return the milliseconds from an action to the frame in which a condition holds."""
    began = time.time()
    action(*args)
    script = _WAIT_FOR_FRAME.replace("CONDITION", condition)
    return 1000 * (page.driver.execute_async_script(script) - began)


def count_of(selector):
    return f"document.querySelectorAll('{selector}').length"


@contextlib.contextmanager
def open_page(cluster):
    """Give a new browser, with an empty cache, on a new server."""
    with contextlib.ExitStack() as stack:
        dashboard = Dashboard(cluster)
        stack.callback(dashboard.stop)
        firefox = stack.enter_context(start_firefox(cluster.folder / "firefox.log"))
        firefox.set_script_timeout(120)
        page = Page(firefox, dashboard)
        wait_until_quiet(firefox.service.process.pid)
        yield page
        assert not page.take_errors()


def wait_until_quiet(pid):
    """Wait for a browser to finish starting, which takes it some seconds after its first tab."""

    def is_quiet():
        before = cpu_seconds(pid)
        time.sleep(0.5)
        return cpu_seconds(pid) - before < 0.1

    with contextlib.suppress(AssertionError):
        until(is_quiet, timeout=15)


def cpu_seconds(pid):
    total, root = 0, psutil.Process(pid)
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def idle_cost(page, seconds):
    pid = page.dashboard.process.pid
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def large_pool(figures):
    with stage(fsync="no") as cluster:
        complete_jobs(cluster, range(figures.size(10_000) // 10))
        cluster.monitor()
        cluster.worker()
        os.mkfifo(pipe := cluster.folder / "requests")
        job = cluster.pool.submit(cluster.calls.log_on_request, pipe)
        with open(pipe, "w", buffering=1) as requests:
            for _ in figures.turns():
                with open_page(cluster) as page:
                    first_tables(figures, page)
            with open_page(cluster) as page:
                logged_points(figures, page, job, requests)
                idle_pages(figures, page, job)


def first_tables(figures, page):
    has_rows = f"{count_of('[data-row]')} > 0"
    figures.add(SHOWN, TABLE, time_until(page, has_rows, page.open))
    figures.add(SHOWN, f"{TABLE}, sorted", time_until(page, has_rows, page.open, "/?sort=-acc"))


def logged_points(figures, page, job, requests):
    page.open(f"/compare?jobs={job.id}")
    until(lambda: page.traces("loss").get(job.id))
    for value in range(1, 3 if figures.quick else 21):
        time.sleep(random.uniform(0, 1))
        is_drawn = f"{_LINES}[0].y.at(-1) === {value}"
        figures.add(SHOWN, POINT, time_until(page, is_drawn, requests.write, f"{value}\n"))


def idle_pages(figures, page, job):
    for screen, path in zip(SCREENS, ("/", "/compare", f"/jobs/{job.id}", "/pool"), strict=True):
        page.open(path)
        wait_until_quiet(page.dashboard.process.pid)
        figures.add(IDLE, screen, idle_cost(page, 1 if figures.quick else 30))


def start_long_runs(cluster, count, steps):
    """Play a worker that has begun some jobs, each with a long curve. Return their writers."""
    batch = cluster.pool.sweep(["python", "train.py"], seed=list(range(count)))
    writers = []
    for job in batch:
        rate, curve = random.uniform(2, 8) / steps, Curve(kept=steps)
        losses = (math.exp(-rate * step) + random.gauss(0.2, 0.02) for step in range(steps))
        samples = [TimedSample(step, loss, 1e9 + step) for step, loss in enumerate(losses)]
        for sample in samples:
            curve.add(sample)
        writers.append(writer := cluster.store.attempt(job.id))
        writer.claim(job.id, "id", "worker@test", 3600)
        writer.append_output(
            OutputDelta(
                None, curve.step, [MetricDelta("loss", curve, 0, Packed.of(samples), False)]
            )
        )
    return batch, writers


def long_curves(figures):
    count, steps = (3, 1000) if figures.quick else (50, 100_000)
    are_drawn = f"{count_of('.js-line')} >= {count}"
    with stage(fsync="no") as cluster:
        batch, writers = start_long_runs(cluster, count, steps)
        path = f"/compare?batch={batch.id}"
        for _ in figures.turns():
            with open_page(cluster) as page:
                figures.add(
                    SHOWN, f"{CURVES}, running", time_until(page, are_drawn, page.open, path)
                )

        for writer in writers:
            writer.finish(Outcome("completed", "", "null"), None, None)
        cluster.worker(JOBYARD_FILES=cluster.folder / "files")
        until(lambda: not cluster.redis.exists(keys.long_curves()), 300, "the curves to move")
        for _ in figures.turns():
            with open_page(cluster) as page:
                figures.add(SHOWN, CURVES, time_until(page, are_drawn, page.open, path))
                is_zoomed = f"{_LINES}.every((trace) => trace.x[0] > 0)"
                figures.add(
                    SHOWN, f"{CURVES}, a zoom", time_until(page, is_zoomed, page.click, "Zoom in")
                )
                is_smooth = f"{_LINES}.length === {2 * count}"
                smooth = page.find("input[type=range]").send_keys
                figures.add(
                    SHOWN, f"{CURVES}, smoothing", time_until(page, is_smooth, smooth, Keys.PAGE_UP)
                )


def measure(figures):
    large_pool(figures)
    long_curves(figures)
