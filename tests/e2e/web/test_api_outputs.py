"""The routes that read curves, logs and files."""

import sys

import httpx
import pytest

from tests.support.inside import ended, until
from tests.support.web.dashboard import Dashboard
from tests.support.web.trainings import SPIKE, SPIKE_STEP, diverge, spiky, train


def line(ui, jobs, **request):
    [found] = ui.post("/lines", metric="loss", groups=[[job.id for job in jobs]], **request)
    return found


def test_a_spike_is_in_every_view_of_a_curve_before_and_after_it_moves_to_a_file(cluster):
    worker, ui = cluster.worker(JOBYARD_FILES=cluster.folder / "files"), Dashboard(cluster)
    job = ended(cluster.pool.submit(spiky))

    def check():
        for most in (6, 250, 500):
            points = ui.get(f"/jobs/{job.id}/curve", metric="loss", points=most)["points"]
            assert len(points) <= most
            assert [SPIKE_STEP, SPIKE] in points
        for radius in (10_000, 1000, 3):
            window = [SPIKE_STEP - radius, SPIKE_STEP + radius]
            assert SPIKE in line(ui, [job], points=50, window=window)["ys"]
            assert SPIKE in line(ui, [job], points=50, window=window, averaged=True)["highs"]
        assert SPIKE in line(ui, [job], points=50, axis="time")["ys"]
        assert line(ui, [job], window=[10, 12])["xs"] == [9, 10, 11, 12, 13]

    check()
    until(lambda: not cluster.redis.exists("jobyard:long_curves"), what="the curve to move")
    check()
    worker.kill()
    (cluster.folder / "files").rename(cluster.folder / "unmounted")
    outline = line(ui, [job], window=[0, 20_000])
    assert SPIKE in outline["ys"]
    assert "only their extremes" in outline["caveat"]


def test_values_that_are_not_finite_are_null_and_are_marked(ui, pool):
    job = ended(pool.submit(diverge))
    assert line(ui, [job]) == {"xs": [0, 1, 2, 3, 4], "ys": [3, 2, 5, None, None], "diverged_at": 3}
    assert line(ui, [job], window=[0, 1])["diverged_at"] == 3
    assert ui.get(f"/jobs/{job.id}/curve", metric="loss")["points"][-1] == [4, None]
    assert "Did you mean 'loss'?" in ui.api.get(f"/jobs/{job.id}/curve?metric=los").text


def test_a_group_has_its_mean_and_its_extremes(ui, pool):
    batch = pool.sweep(train, lr=[1], seed=[0, 10, 50])
    batch.wait()
    band = line(ui, batch)
    assert [band[part][-1] for part in ("lows", "ys", "highs")] == pytest.approx([1, 1.2, 1.5])


@pytest.fixture
def long_log(pool):
    """A job whose log of 12 MB is partly in the file store, and the log's lines."""
    code = "for n in range(120_000): print(f'línea {n} ' + 'é' * 43)"
    job = ended(pool.options(flags=False).run([sys.executable, "-c", code]))
    return job, [f"línea {n} {'é' * 43}" for n in range(120_000)]


def test_the_pages_of_a_log_fit_together_in_both_directions(ui, long_log):
    job, lines = long_log
    pages = [ui.get(f"/jobs/{job.id}/log")]
    while pages[0]["start"]:
        pages.insert(0, ui.get(f"/jobs/{job.id}/log", end=pages[0]["start"]))
    assert "".join(page["text"] for page in pages).splitlines() == lines

    pages = [ui.get(f"/jobs/{job.id}/log", start=0)]
    while pages[-1]["end"] < pages[-1]["size"]:
        pages.append(ui.get(f"/jobs/{job.id}/log", start=pages[-1]["end"]))
    assert [line for page in pages for line in page["text"].splitlines()] == lines


def test_a_line_that_is_longer_than_a_page_loses_nothing(ui, pool):
    job = ended(pool.run("seq 500; head -c 450000 /dev/zero | tr '\\0' x; echo; seq 500"))
    pages = [ui.get(f"/jobs/{job.id}/log")]
    while pages[0]["start"]:
        pages.insert(0, ui.get(f"/jobs/{job.id}/log", end=pages[0]["start"]))
    assert "".join(page["text"] for page in pages) == job.logs()


def test_a_search_covers_the_whole_log_and_says_where_each_line_is(ui, long_log):
    job, lines = long_log
    for number in (0, 61_234, 119_999):
        [match] = ui.get(f"/jobs/{job.id}/log/matches", text=f"LÍNEA {number} ")["matches"]
        assert (match["line"], match["text"]) == (number + 1, lines[number])
        assert ui.get(f"/jobs/{job.id}/log", start=match["offset"])["text"].startswith(
            match["text"]
        )
    common = ui.get(f"/jobs/{job.id}/log/matches", text="é")
    assert (len(common["matches"]), common["has_more"]) == (1000, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("count", [1, 100_000])
def test_a_preview_reads_text_however_it_was_saved(ui, pool, project, encoding, count):
    project.write({"notes.txt": ("café\r\ncafé\rcafé\n" * count).encode(encoding)})
    job = pool.options(draft=True).run(["true"])
    preview = ui.get(f"/jobs/{job.id}/code/preview", path="notes.txt")
    assert set(preview["text"].splitlines()) == {"café"}
    assert preview["is_whole"] == (count == 1)


def test_a_jobs_own_pages_are_only_ever_downloads(ui, pool):
    job = ended(pool.run(r"""echo hi | tee a.html b.svg c.js 'd"; e' $(printf '\351')"""))
    types = {}
    for path in ("a.html", "b.svg", "c.js", 'd"; e', "\ufffd"):
        response = ui.api.get(f"/jobs/{job.id}/files/content", params={"path": path})
        assert response.content == b"hi\n"
        assert response.headers["content-disposition"].startswith("attachment; filename*=")
        assert response.headers["content-security-policy"].startswith("sandbox;")
        assert response.headers["x-content-type-options"] == "nosniff"
        types[path] = response.headers["content-type"]
    assert types.pop("b.svg") == "image/svg+xml"
    assert set(types.values()) == {"application/octet-stream"}


def test_a_damaged_or_missing_file_is_never_downloaded_as_if_it_were_whole(cluster):
    cluster.worker(JOBYARD_FILES=cluster.folder / "files")
    ui, size = Dashboard(cluster), 20_000_000
    job = ended(cluster.pool.run(f"head -c {size} /dev/zero > weights"))
    path = f"/jobs/{job.id}/files/content?path=weights"
    assert ui.api.get(path).content == bytes(size)
    assert ui.get(f"/jobs/{job.id}/files/preview", path="weights")["text"] is None

    [stored] = [
        file for file in (cluster.folder / "files").rglob("*") if file.stat().st_size == size
    ]
    stored.chmod(0o600)
    stored.write_bytes(b"x" * size)
    with pytest.raises(httpx.RemoteProtocolError):
        ui.api.get(path)
    stored.unlink()
    assert ui.api.get(path).status_code == 502
