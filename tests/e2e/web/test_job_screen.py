import sys

from tests.support.inside import ended, fail, until
from tests.support.web.trainings import stepwise, train

LOG = "pre.log"


def test_a_running_job_shows_its_curve_its_memory_and_its_log_live(page, pool, gate):
    job = pool.options(cpus=0.5).submit(stepwise, gate)
    page.open(f"/jobs/{job.id[:6]}")
    page.shows("Running on")
    page.shows("0.5 CPUs", "[aria-label=Resources]")
    page.shows("Uses now", "[aria-label=Resources]")
    gate.mark("step")
    until(lambda: page.traces("loss").get(job.id, {}).get("y") == [1, 2])

    page.click("Log")
    page.shows("step 1 is done", LOG)
    gate.mark("step")
    until(lambda: page.text(LOG) == "".join(f"step {step} is done\n" for step in range(3)))


def test_a_job_is_stopped_resumed_and_reset_and_each_attempt_has_its_log(page, pool, gate):
    job = pool.run(f"echo x >> runs; echo run $(wc -l < runs); {gate.until_open}")
    page.open(f"/jobs/{job.id}?tab=log")
    page.shows("run 1", LOG)
    page.click("Stop")
    page.click("Stop", "dialog")
    page.click("Resume")
    page.shows("run 2", LOG)
    assert "run 1" not in page.text(LOG)
    page.choose("attempt", "#1")
    page.shows("run 1", LOG)

    gate.open()
    page.shows("completed", ".badge")
    page.click("Overview")
    page.shows("stopped", "[aria-label=Attempts]")
    page.click("Reset")
    page.shows("0 metrics and 1 file", "dialog")
    assert job.status == "completed"
    page.click("Reset", "dialog")
    page.shows("draft", ".badge")


def test_a_long_log_opens_at_its_end_and_a_match_leads_to_its_place(page, pool):
    job = ended(pool.run("seq -f 'line %.0f.' 60000"))
    page.open(f"/jobs/{job.id}?tab=log")
    page.shows("line 60000.", LOG)
    assert page.run("return document.querySelector('pre.log').scrollTop") > 0
    shown = page.text(LOG).count("line ")
    page.click("Show earlier lines")
    until(lambda: page.text(LOG).count("line ") > 1.9 * shown)

    page.type("input[type=search]", "LINE 777.")
    page.click("777")
    page.shows("line 776.\nline 777.\nline 778.", LOG)
    assert page.texts("mark") == ["line 777."]


def test_a_failed_job_shows_its_traceback(page, pool):
    job = pool.submit(fail)
    page.open(f"/jobs/{job.id}")
    page.shows('raise ValueError("bad value")', "[aria-label=Traceback]")
    page.shows("ValueError: bad value", ".why")


def test_a_clone_gets_the_edited_parameters_and_a_refusal_loses_nothing_typed(page, pool):
    job = ended(pool.submit(train, lr=0.1, seed=3, layers=[1, 2]))
    page.expected_statuses = [400]
    page.open(f"/jobs/{job.id}")
    page.click("Clone")
    page.type("dialog .field input", "[0.5")
    page.shows("not a well-formed list", "dialog")
    assert page.find("dialog .field input").get_property("value") == "[0.5"

    page.type("dialog .field input", "5e-1")
    page.shows("Clone of")
    clone = ended(pool.get_job(page.path.removeprefix("/jobs/")))
    assert clone.params == {"lr": 0.5, "seed": 3, "layers": [1, 2]}
    assert clone.metric("loss").last == 0.53


def test_enter_in_a_long_value_of_a_clone_adds_nothing_to_it(page, pool):
    job = pool.options(draft=True).run(["true"], {"data": "/data" * 10})
    page.open(f"/jobs/{job.id}")
    page.click("Clone")
    page.type("dialog textarea", "/other")
    page.click("Clone", "dialog")
    page.shows("Clone of")
    assert pool.get_job(page.path.removeprefix("/jobs/")).params == {"data": "/other"}


def test_a_large_integer_keeps_its_digits(page, pool):
    job = pool.options(draft=True).run(["true"], {"seed": 12345678901234567891})
    page.open(f"/jobs/{job.id}")
    page.shows("12345678901234567891", "[aria-label=Parameters]")


def test_labels_are_edited(page, pool):
    job = pool.options(tags=["old", "kept"], draft=True).run(["true"])
    page.open(f"/jobs/{job.id}")
    page.click("Edit")
    page.find("dialog textarea").send_keys("Figure 2")
    page.type("dialog input[name=tags]", "kept, new")
    page.shows("Figure 2", "[aria-label=Note]")
    assert list(job.tags) == ["kept", "new"]


def test_files_code_and_packages_can_be_read(page, pool, project):
    picture = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"/>'
    project.write(
        {"run.py": f"open('a b.txt', 'w').write('hello'); open('p.svg', 'w').write({picture!r})"}
    )
    job = ended(pool.run([sys.executable, "run.py"]))
    page.open(f"/jobs/{job.id}?tab=files")
    page.find("[data-row='a b.txt'] a").click()
    page.shows("hello", ".preview")
    page.find("[data-row='p.svg'] a").click()
    until(lambda: page.run("return document.querySelector('.preview img')?.naturalWidth") == 40)

    page.click("Code")
    page.find("[data-row='run.py'] a").click()
    page.shows("open('a b.txt'", ".preview")
    page.click("Environment")
    page.shows("celery", "[aria-label=Packages]")


def test_a_job_that_is_deleted_elsewhere_is_no_longer_shown(page, pool):
    job = ended(pool.run(["true"]))
    page.expected_statuses = [404]
    page.open(f"/jobs/{job.id}")
    page.shows("completed")
    job.delete()
    page.shows("There is no job")
    assert "completed" not in page.text()
    page.click("Go to Runs")
    page.shows("No jobs yet")
