"""What holds on every screen: text stays text, outages pass, and the page fits its device."""

import sys

import pytest

from tests.support.inside import until
from tests.support.web.dashboard import Dashboard
from tests.support.web.trainings import train

MARKUP = "<img src=x onerror=console.error(1)><a href=//x.invalid>y</a>"


@pytest.mark.parametrize(
    "script",
    [
        "console.error('logged')",
        "document.getElementById('app').remove(); dispatchEvent(new PopStateEvent('popstate'))",
        "document.body.insertAdjacentHTML('beforeend', '<img src=/missing.png>')",
        "document.body.setAttribute('onclick', '1'); document.body.click()",
        "fetch('/api/v1/missing')",
    ],
)
def test_the_tests_notice_errors_on_the_console(page, script):
    page.open()
    page.run(script)
    until(page.take_errors)


def test_what_a_job_supplies_is_shown_as_text_on_every_screen(page, pool, project):
    code = (
        "import sys, tasks_pkg\n"
        "text = sys.argv[1]\n"
        "print(text)\n"
        "tasks_pkg.current_job().log({text: int(sys.argv[2])})\n"
        "script = '<script>console.error(2)</script>'\n"
        "open('page.html', 'w').write(script)\n"
        "open('p.svg', 'w').write(f'<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"9\" "
        'height="9">{script}</svg>\')\n'
    )
    project.write({"run.py": code})
    command = [sys.executable, "run.py", "{text}", "{n}"]
    batch = pool.options(name=MARKUP, tags=[MARKUP], note=MARKUP).submit_batch(
        command, [{"text": MARKUP + "!" * n, "n": n} for n in (0, 1)]
    )
    batch.wait()
    job = batch[0].id
    ready_when = {
        "/": ".runs td",
        "/compare": ".chart .point",
        "/compare?tab=results": "[aria-label*='against text'] .xtick",
        "/compare?tab=diff": ".diff td",
        f"/jobs/{job}": ".chart .point",
        f"/jobs/{job}?tab=log": "pre.log span",
        f"/jobs/{job}?tab=log&find=img": "mark",
        f"/jobs/{job}?tab=files&path=page.html": ".preview pre",
        f"/jobs/{job}?tab=files&path=p.svg": ".preview img",
    }
    for path, selector in ready_when.items():
        page.open(path)
        page.find(selector)
        assert MARKUP in page.run("return document.querySelector('main').textContent"), path
        assert not page.texts("main :is(script, img[src=x], [*|href*='//x.invalid'])"), path


def test_the_page_recovers_when_redis_or_its_server_comes_back(cluster, new_page):
    ui = Dashboard(cluster)
    page = new_page(ui)
    page.expected_statuses = [401, 503]
    page.open()
    page.shows("No jobs yet")
    cluster.kill_server()
    page.shows("Cannot reach the pool", ".outage")
    cluster.start_server()
    cluster.pool.options(name="after-redis").run(["true"])
    page.shows("after-redis")
    page.shows("Live", ".connection")

    ui.stop()
    page.shows("Is jobyard ui still running?", ".outage")
    assert "after-redis" in page.text()
    cluster.pool.options(name="meanwhile").run(["true"])
    ui.start()
    page.shows("meanwhile")
    until(lambda: not page.texts(".outage"))

    ui.stop()
    ui.start("--new-token")
    page.shows("Open the link that jobyard ui printed", ".outage")
    ui.stop()


def test_no_screen_is_wider_than_a_phone(page, pool):
    batch = pool.options(name="a-long-name-" * 6).sweep(train, lr=[0.1, 0.2], seed=[0, 1])
    batch.wait()
    page.resize(360, 1400)
    ready_when = {
        f"/?batch={batch.id}&selected={batch[0].id}": ".runs td",
        f"/compare?batch={batch.id}": ".chart .point",
        "/compare?tab=results": ".figure .point",
        "/compare?tab=diff": ".diff td",
        f"/jobs/{batch[0].id}": ".chart .point",
        f"/jobs/{batch[0].id}?tab=environment": ".grid td",
        "/pool": ".meter",
    }
    for path, selector in ready_when.items():
        page.open(path)
        page.find(selector)
        assert page.run("return document.documentElement.scrollWidth") <= 360, path


def test_a_chosen_theme_lasts(page):
    def is_dark():
        colour = page.run("return getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    page.open()
    page.click("Switch to the dark theme")
    page.driver.refresh()
    until(is_dark)
    page.click("Switch to the light theme")
    assert not is_dark()
