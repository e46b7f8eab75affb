import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from tests.support.inside import ended, until
from tests.support.web.trainings import (
    SPIKE,
    SPIKE_STEP,
    diverge,
    repeat_steps,
    spiky,
    stepwise,
    train,
)

LOSS = "[data-metric=loss] .chart-area"


def drawn(page, job, part="y", metric="loss"):
    return page.traces(metric).get(job.id, {}).get(part, [])


def colours(page):
    traces = page.traces("loss").items()
    return {key: trace["line"]["color"] for key, trace in traces if "line" in trace}


@pytest.mark.long
def test_a_drag_fetches_finer_points_and_a_spike_shows_at_every_zoom(page, pool):
    job = ended(pool.submit(spiky))
    page.open(f"/compare?jobs={job.id}")
    until(lambda: SPIKE in drawn(page, job))
    coarse = drawn(page, job, "x")

    drag = ActionChains(page.driver).move_to_element(page.find(LOSS)).click_and_hold()
    drag.move_by_offset(100, 0).move_by_offset(100, 0).release().perform()
    first, last = map(float, until(lambda: page.params.get("zoom")).split(","))
    assert first < SPIKE_STEP < last < first + 6000
    fine = until(lambda: (steps := drawn(page, job, "x")) != coarse and steps)
    assert len(fine) > 3 * sum(first < step < last for step in coarse)
    assert SPIKE in drawn(page, job)

    page.driver.back()
    until(lambda: drawn(page, job, "x") == coarse)
    page.open(f"/compare?jobs={job.id}&zoom={SPIKE_STEP - 2},{SPIKE_STEP + 2}")
    until(lambda: drawn(page, job, "x") == list(range(SPIKE_STEP - 3, SPIKE_STEP + 4)))
    ActionChains(page.driver).double_click(page.find(LOSS)).perform()
    until(lambda: "zoom" not in page.params and drawn(page, job, "x") == coarse)


def test_new_points_and_new_jobs_change_neither_the_view_nor_the_colours(page, pool, gate):
    old = ended(pool.submit(train, lr=0.1))
    job = pool.submit(stepwise, gate)
    page.open("/compare?metrics=loss&scale=log&zoom=-1,5&y.loss=-1,2")
    until(lambda: drawn(page, job) == [1])
    before = colours(page)

    gate.mark("step")
    new = pool.submit(train, lr=0.2)
    old.delete()
    until(lambda: drawn(page, job) == [1, 2] and colours(page).keys() == {job.id, new.id})
    assert colours(page)[job.id] == before[job.id] != colours(page)[new.id]
    layout = page.layout("loss")
    assert (layout["xaxis"]["range"], layout["yaxis"]["range"]) == ([-1, 5], [-1, 2])
    assert layout["yaxis"]["type"] == "log"

    before = colours(page)
    page.driver.refresh()
    assert until(lambda: colours(page)) == before


def test_a_line_that_was_hidden_comes_back_with_its_new_points(page, pool, gate):
    job = pool.options(name="run").submit(stepwise, gate)
    page.open("/compare")
    until(lambda: drawn(page, job) == [1])
    page.click("Show run")
    gate.mark("step")
    until(lambda: job.metric("loss").last == 2)
    gate.open()
    until(lambda: not page.texts(".legend .dot"))
    page.click("Show run")
    until(lambda: drawn(page, job) == [1, 2])


def test_repeated_steps_are_a_second_stretch_of_line_at_any_zoom(page, pool):
    job = ended(pool.submit(repeat_steps))
    for zoom in ("", "0.5,1.5"):
        page.open(f"/compare?zoom={zoom}")
        assert until(lambda: drawn(page, job)) == [0, 1, 2, None, 3, 4, 5]


def test_seeds_become_bands_and_the_legend_hides_them(page, pool):
    batch = pool.sweep(train, lr=[1, 2], seed=[0, 50])
    batch.wait()
    page.open(f"/?batch={batch.id}")
    page.click("Compare", "main")
    until(lambda: len(colours(page)) == 4)
    page.choose("over", "seed")
    until(lambda: len(page.bands("loss")) == 2)
    assert drawn(page, batch[0])[-1] == 1.25
    assert (min(page.bands("loss")[0]["y"]), max(page.bands("loss")[0]["y"])) == (1, 10.5)
    page.click("Show lr=1")
    until(lambda: list(colours(page)) == [batch[2].id])


def test_smoothing_averages_the_line_and_leaves_the_spike_in_its_band(page, pool):
    job = ended(pool.submit(spiky))
    page.open(f"/compare?jobs={job.id}")
    until(lambda: drawn(page, job))
    page.find("input[type=range]").send_keys(Keys.END)
    [band] = until(lambda: page.bands("loss"))
    assert max(band["y"]) == SPIKE
    assert drawn(page, job) == pytest.approx([2] * 1000, abs=0.05)

    page.click("Time")
    until(lambda: 0 < max(drawn(page, job, "x"), default=0) <= job.elapsed)


def test_one_cursor_reads_every_chart_by_pointer_and_by_keys(page, pool):
    job = ended(pool.submit(train, lr=0.5))
    page.open(f"/compare?jobs={job.id}&zoom=3,5")
    until(lambda: drawn(page, job) and drawn(page, job, metric="acc"))
    ActionChains(page.driver).move_to_element(page.find(LOSS)).perform()
    page.shows("step 4\n5.5", "[data-metric=loss] .readout")
    page.shows("step 4\n-0.1", "[data-metric=acc] .readout")

    page.find(LOSS).send_keys(*[Keys.ARROW_RIGHT] * 40)
    page.shows("step 5\n4.5", "[data-metric=loss] .readout")
    page.press("+")
    until(lambda: page.params["zoom"] == "4,5")


def test_a_run_that_diverges_is_marked_and_named(page, pool):
    pool.options(name="too hot").submit(diverge).wait()
    page.open("/compare")
    page.shows("NaN or infinite: too hot")
    until(lambda: page.traces("loss").get("diverged", {}).get("x") == [3])


def test_results_are_plotted_against_parameters_and_lead_to_their_jobs(page, pool):
    batch = pool.sweep(train, lr=[0.3, 0.1, 0.2], layers=[1, 2])
    batch.wait()
    page.open(f"/compare?batch={batch.id}")
    page.click("Parameters")
    page.shows("acc against layers")
    page.choose("goal", "loss:min")
    scatter = "[aria-label='loss:min against lr'] .plot"
    plotted = until(lambda: page.run("return document.querySelector(arguments[0])?.data", scatter))
    assert plotted[0]["x"] == plotted[0]["y"] == [0.3, 0.3, 0.1, 0.1, 0.2, 0.2]
    parallel = "[aria-label='Parallel coordinates']"
    until(lambda: len(page.texts(f"{parallel} .js-line")) == 6)

    point = page.find(f"{scatter} .point")
    page.run("arguments[0].scrollIntoView({ block: 'center' })", point)

    def click_the_point():
        if page.path == "/compare":
            ActionChains(page.driver).move_to_element(point).move_by_offset(1, 0).click().perform()
        return page.path != "/compare"

    until(click_the_point)
    assert pool.get_job(page.path.removeprefix("/jobs/")).params["lr"] == 0.3


def test_two_selected_jobs_are_diffed_down_to_their_code(page, pool, project):
    for rate in ("0.1", "0.2"):
        project.write({"model.py": f"DROPOUT = {rate}\n"})
        pool.options(draft=True).run(["true"], params={"lr": float(rate)})
    page.open()
    page.click("Select all on this page")
    page.click("Diff")
    page.shows("DROPOUT", "[aria-label=Code]")
    assert page.texts("[aria-label=Parameters] td") == ["lr", "0.1", "0.2"]
    assert page.texts(".removed, .added") == ["-DROPOUT = 0.1", "+DROPOUT = 0.2"]
