import itertools
import os
import threading

import pytest

from tasks_pkg.files import urls
from tasks_pkg.files.store import FileStore
from tasks_pkg.files.time_limits import Stalled, call_while, within
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import Stored
from tests.support.fakes.no_file_server import no_file_server


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_call_that_stands_still_is_given_up(release):
    with pytest.raises(Stalled):
        within(0.1)(release.wait)


def test_a_call_that_makes_progress_is_never_counted_as_stalled(release):
    stalls = []

    def may_go_on(stalled_for):
        stalls.append(stalled_for)
        if len(stalls) == 3:
            release.set()
        return True

    call_while(may_go_on, release.wait, itertools.count().__next__)
    assert set(stalls) == {0}


def test_reading_a_file_that_hangs_fails_with_the_cause(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(FileUnavailable, match="no answer"):
        list(
            FileStore(None, no_file_server(), within(0.1)).read(
                Stored(str(tmp_path / "fifo"), 1, "")
            )
        )


def test_a_store_that_hangs_is_not_waited_for_once_for_each_file(release, monkeypatch):
    tried = []
    monkeypatch.setattr(urls, "delete_at", lambda stored: tried.append(stored) or release.wait())
    store = FileStore(None, no_file_server(), within(0.1))
    assert not any(store.delete(Stored(f"/{number}", 1, "")) for number in range(50))
    assert len(tried) == 1
