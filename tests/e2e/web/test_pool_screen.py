from tests.support.inside import ended, until
from tests.support.web.dashboard import Dashboard


def test_a_node_shows_who_holds_its_gpu_and_a_queue_why_the_next_job_waits(cluster, new_page, gate):
    cluster.monitor()
    cluster.worker("gpu", slots=2, JOBYARD_GPUS="0:16GB")
    pool = cluster.pool.options(queue="gpu", gpu_memory="10GB")
    pool.options(name="holder").run(gate.until_open)
    page = new_page(Dashboard(cluster))
    page.open("/pool")
    page.shows("10 GB of GPU 0", ".holdings")
    page.shows("holder", ".holdings")
    page.shows("All is well")

    pool.options(name="later", priority="low").run(["true"])
    pool.options(name="sooner").run(["true"])
    page.shows("2 queued", "[aria-label='Queue gpu']")
    page.shows("Waits for 10 GB of 1 GPU", "[aria-label='Queue gpu']")
    assert [text[:-6] for text in page.texts(".waiting a")] == ["sooner", "later"]
    gate.open()
    page.shows("No job is waiting")


def test_a_queue_is_paused_and_a_worker_is_drained(cluster, new_page):
    cluster.monitor()
    cluster.worker()
    page = new_page(Dashboard(cluster))
    page.open("/pool")
    page.click("Pause")
    page.shows("'default' is paused", "[aria-label=Doctor]")
    job = cluster.pool.run(["true"])
    page.shows("paused", ".waiting")
    page.click("Drain")
    page.shows("drained", ".worker")
    page.click("Unpause")
    page.shows("0 slots", "[aria-label='Queue default']")
    assert job.status == "queued"
    page.click("Undrain")
    assert ended(job).status == "completed"


def test_a_pool_without_workers_says_what_to_start_and_lists_its_shard_sets(cluster, new_page):
    shards = cluster.pool.shards({"data.csv": 6}, size=2)
    page = new_page(Dashboard(cluster))
    page.open("/pool")
    page.shows("No worker is alive")
    page.shows("monitor", "[aria-label=Doctor]")
    cells = "[aria-label='Shard sets'] td"
    until(lambda: page.texts(cells)[3:7] == ["3", "0", "0", "0"])
    assert len(list(shards)) == 3
    until(lambda: page.texts(cells)[3:7] == ["0", "0", "3", "0"])


def test_each_owner_has_a_share_a_quota_a_week_of_use_and_a_link_to_their_jobs(
    cluster, new_page, gate
):
    cluster.worker(slots=4)
    cluster.pool.set_quota("<b>ada</b>", slots=3)
    for owner in ("<b>ada</b>", "<b>ada</b>", "bob"):
        cluster.pool_of(owner).run(gate.until_open)
    page = new_page(Dashboard(cluster, JOBYARD_USER="bob"))
    page.open("/pool")
    expected = ["<b>ada</b>", "50%", "2 slots", "3 slots", "under 0.1 h", "0 h"]
    expected += ["bob", "25%", "1 slot", "none", "under 0.1 h", "0 h"]
    until(lambda: page.texts("[aria-label=Owners] td") == expected)

    page.click("<b>ada</b>", "[aria-label=Owners]")
    until(lambda: page.column("owner") == ["<b>ada</b>"] * 2)
    page.find("[aria-label='Select all on this page']").click()
    page.click("Stop", ".selection")
    page.shows("This includes other people's jobs: 2 jobs of <b>ada</b>.", "dialog")
    page.click("Cancel")
    page.choose("owner", "mine (bob)")
    until(lambda: page.column("owner") == ["bob"])
