from selenium.webdriver.common.keys import Keys

from tests.support.inside import ended, until
from tests.support.web.trainings import diverge, stepwise, train

SEARCH = "input[aria-label='Search jobs']"


def select(page, job):
    page.find(f"[data-row='{job.id}'] input").click()


def test_an_empty_pool_says_what_to_do_and_then_follows_a_job_live(page, pool, gate):
    page.open()
    page.shows("jobyard run -- python train.py")
    assert page.params == {}
    pool.submit(stepwise, gate)
    until(lambda: page.column("loss") == ["1"] and page.column("status") == ["running"])

    page.find(SEARCH).send_keys("half typed")
    gate.mark("step")
    until(lambda: page.column("loss") == ["2"])
    assert page.driver.switch_to.active_element.get_property("value") == "half typed"
    gate.open()
    until(lambda: page.column("status") == ["completed"])


def test_searching_sorting_and_grouping_live_in_the_address(page, pool):
    pool.sweep(train, lr=[0.2, 0.1, 0.3], seed=[0, 2], layers=[4]).wait()
    page.open()
    page.shows("Same in all: layers=4")
    assert page.texts(".runs th")[1:7] == ["name", "status", "lr", "seed", "acc", "loss"]

    page.type(SEARCH, "lr < 0.25")
    until(lambda: len(page.column("lr")) == 4)
    page.click("loss")
    until(lambda: page.column("loss") == ["0.1", "0.12", "0.2", "0.22"])
    page.click("loss")
    until(lambda: page.column("loss") == ["0.22", "0.2", "0.12", "0.1"])
    page.choose("over", "seed")
    until(lambda: page.column("loss") == ["0.210 ± 0.014", "0.110 ± 0.014"])

    page.driver.back()
    until(lambda: page.column("loss") == ["0.22", "0.2", "0.12", "0.1"])
    assert page.params == {"search": "lr < 0.25", "sort": "-loss"}
    page.driver.refresh()
    until(lambda: page.column("loss") == ["0.22", "0.2", "0.12", "0.1"])
    assert page.find(SEARCH).get_property("value") == "lr < 0.25"


def test_a_job_appears_when_its_new_value_meets_the_search(page, pool, gate):
    job = pool.submit(stepwise, gate)
    until(lambda: job.metrics)
    page.open("/?search=loss>1")
    page.shows("No job matches")
    gate.mark("step")
    until(lambda: page.column("loss") == ["2"])


def test_a_mistyped_search_is_explained_and_can_be_corrected(page, pool):
    pool.submit(diverge).wait()
    page.expected_statuses = [400]
    page.open("/?search=los>1")
    page.shows("Did you mean 'loss'?")
    page.type(SEARCH, "loss<1")
    page.shows("No job matches")
    page.click("Show all runs")
    until(lambda: page.column("loss") == ["Infinity"])


def test_a_batch_shows_its_progress_and_can_be_paused_stopped_and_deleted(page, pool, gate):
    other = ended(pool.run(["true"]))
    batch = pool.options(name="grid", max_parallel=1).sweep(gate.until_open + " # {n}", n=[1, 2])
    page.expected_statuses = [404]
    page.open()
    page.shows("0/2", ".batches")
    page.find(f".batch[href*='{batch.id}']").click()
    page.shows("1 queued, 1 running")
    page.click("Pause")
    page.shows("paused", ".batches")
    gate.open()
    page.shows("1/2", ".batches")
    page.click("Stop batch")
    page.click("Stop", "dialog")
    until(lambda: page.column("status") == ["stopped", "completed"])

    page.click("Delete batch")
    page.shows("Delete all 2 jobs of grid?", "dialog")
    page.click("Delete", "dialog")
    until(lambda: page.params == {} and len(page.column("name")) == 1)
    assert [job.id for job in pool.list_jobs()] == [other.id]


def test_a_selection_is_stopped_resumed_tagged_and_deleted(page, pool):
    first, second, spared = pool.options(queue="nobody").sweep(["true"], n=[1, 2, 3])
    page.open()
    select(page, first)
    select(page, second)
    page.click("Stop", ".selection")
    page.click("Stop", "dialog")
    until(lambda: page.column("status") == ["queued", "stopped", "stopped"])
    page.click("Resume", ".selection")
    until(lambda: page.column("status") == ["queued"] * 3)
    page.click("Tag", ".selection")
    page.type("dialog input[name=add]", "paper, v2")
    until(lambda: page.texts(".runs .tag") == ["paper", "v2"] * 2)

    page.click("Delete", ".selection")
    page.shows("Delete 2 jobs?", "dialog")
    page.press(Keys.ENTER)  # The safe answer has the focus.
    until(lambda: not page.texts("dialog"))
    assert len(pool.list_jobs()) == 3
    page.click("Delete", ".selection")
    page.click("Delete", "dialog")
    until(lambda: not page.texts(".selection"))
    assert [(job.id, list(job.tags)) for job in pool.list_jobs()] == [(spared.id, [])]


def test_a_running_job_is_deleted_only_by_force(page, pool, gate):
    job = pool.run(gate.until_open)
    page.open()
    until(lambda: page.column("status") == ["running"])
    select(page, job)
    page.click("Delete", ".selection")
    page.click("Delete", "dialog")
    page.shows("1 refused: Cannot delete", "#toasts")
    page.click("Delete", ".selection")
    page.find("dialog input[name=force]").click()
    page.click("Delete", "dialog")
    page.shows("No jobs yet")


def test_a_job_that_leaves_the_table_leaves_the_selection(page, pool):
    first, _ = pool.options(queue="nobody").sweep(["true"], n=[1, 2])
    page.open("/?status=queued")
    page.click("Select all on this page")
    page.shows("2 jobs selected")
    first.stop()
    page.shows("1 job selected")
    page.click("Delete", ".selection")
    page.click("Delete", "dialog")
    until(lambda: [job.id for job in pool.list_jobs()] == [first.id])


def test_a_column_that_the_shown_jobs_lack_does_not_take_the_table_away(page, pool):
    pool.submit(train, lr=0.1).wait()
    pool.options(queue="nobody").run(["true"])
    page.open("/?sort=loss&columns=loss,queue&status=queued")
    page.shows("The table has no column 'loss'")
    assert page.column("queue") == ["nobody"]


def test_the_keyboard_alone_searches_selects_and_opens(page, pool):
    jobs = list(pool.options(draft=True).sweep(["true"], n=[1, 2, 3]))
    page.open()
    until(lambda: page.column("n"))
    page.press("/", "n<3", Keys.ENTER)
    until(lambda: page.column("n") == ["2", "1"])
    page.press(Keys.ESCAPE, "j", "x", "j", "x")
    page.shows("2 jobs selected")
    page.press("k", Keys.ENTER)
    page.shows("Launch")
    assert page.path == f"/jobs/{jobs[1].id}"
    page.driver.back()
    page.shows("2 jobs selected")
