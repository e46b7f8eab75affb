import socket
import ssl

import pytest

from tasks_pkg import InvalidInput, Pool, PoolUnreachable
from tasks_pkg.model.places.address import Address
from tasks_pkg.settings import Settings
from tasks_pkg.store.connection import client


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBYARD_HOME", str(tmp_path))
    return tmp_path / "config.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variable_beats_the_config_file(config, monkeypatch, encoding):
    config.write_bytes('URL = "redis://file/2"\r\nlease = "1m"\r\n'.encode(encoding))
    assert (Settings.load().address.db, Settings.load().lease) == (2, 60)
    monkeypatch.setenv("JOBYARD_URL", "redis://variable")
    assert str(Settings.load().address) == "redis://variable"


def test_the_users_config_file_is_shut_out_by_a_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "jobyard").mkdir()
    (tmp_path / "jobyard/config.toml").write_text('url = "redis://lab"')
    assert Settings.load().url is None
    monkeypatch.delenv("JOBYARD_HOME")
    assert str(Settings.load().url) == "redis://lab"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("url = redis://x", "line 1"),
        ('ulr = "x"', "Did you mean 'url'"),
        ("lease = 0", "too short"),
    ],
)
def test_a_wrong_config_file_is_named_with_the_cause(config, text, said):
    config.write_text(text)
    with pytest.raises(InvalidInput, match=said) as caught:
        Settings.load()
    assert str(config) in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2/x@host",
        "http://u:hunter2@host",
        "u:hunter2@host",
        "redis://h/x?password=hunter2",
    ],
)
def test_a_wrong_address_is_refused_without_its_password(url):
    with pytest.raises(InvalidInput, match="not a pool's address") as caught:
        Address.parse(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "sentinel://h",
        "sentinel://:s3cret@h/m?x=1",
        "sentinel://h:x/m",
        "sentinel://h,/m",
        "sentinel://h;sentinel://g/m",
    ],
)
def test_a_wrong_sentinel_address_shows_the_form_and_no_password(url):
    with pytest.raises(InvalidInput, match="/master") as raised:
        Address.parse(url)
    assert "s3cret" not in str(raised.value)


def test_both_spellings_of_a_socket_mean_one_pool():
    assert Address.parse("unix:///a/b?db=3") == Address.parse("redis+socket:///a/b?virtual_host=3")


@pytest.fixture
def unserved_socket(monkeypatch):
    """A socket at the pool's address, with no server behind it."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        monkeypatch.setenv("JOBYARD_URL", f"redis://:hunter2@127.0.0.1:{bound.getsockname()[1]}")
        yield bound


def test_an_address_that_refuses_is_an_error_and_no_fall_back(config, unserved_socket):
    with pytest.raises(PoolUnreachable, match=r"reach the pool at redis://:\*\*\*@127.*refused"):
        Pool()
    assert not (config.parent / "pool").exists()


def test_a_silent_address_is_given_up_after_one_wait_of_under_five_seconds(
    config, unserved_socket, monkeypatch
):
    assert client.TIMEOUT < 5
    monkeypatch.setattr(client, "TIMEOUT", 0.2)
    unserved_socket.listen()
    with pytest.raises(PoolUnreachable, match=r"reach the pool at redis://:\*\*\*@127.*no answer"):
        Pool()
    assert not (config.parent / "pool").exists()
    with unserved_socket.accept()[0]:
        unserved_socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            unserved_socket.accept()


def test_celery_is_told_to_check_a_tls_certificate():
    from tasks_pkg.celery_bridge.app import make_app

    app = make_app(Settings(url=Address.parse("rediss://lab?password=p%40ss")))
    assert app.connection().ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED
    assert app.backend.connparams["ssl_cert_reqs"] == ssl.CERT_REQUIRED
    assert app.connection().password == app.backend.connparams["password"] == "p@ss"
