"""Parses a pool's address, and writes it in the forms that redis-py, Celery and people need."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.ssh_host import SshHost

_HOST_SCHEMES = ("redis", "rediss")
_SOCKET_SCHEMES = ("redis+socket", "unix")
STARTS = tuple(f"{scheme}://" for scheme in (*_HOST_SCHEMES, *_SOCKET_SCHEMES, "sentinel"))
"""The prefixes that an address may start with."""

_SENTINEL_URL = re.compile(
    r"sentinel://(?P<login>[^/?#@]*@)?(?P<hosts>[^/?#@;]+)"
    r"/(?P<master>[\w.-]+)(?:/(?P<db>\d+))?/?(?:\?(?P<query>.*))?"
)
_SENTINEL_PORT = 26379
_FORMS = (
    "Use ssh://[user@]host[:port][/home], redis://[:password@]host[:port][/db], rediss://..., "
    "redis+socket:///path or "
    "sentinel://[:password@]host[:port],host[:port]/master[/db]."
)


def redact(url: str) -> str:
    """Return the URL with stars for its password, even if the URL is malformed."""
    url = re.sub(r"^((?:[\w+]+:/+)?[^:@/]*:).*@", r"\1***@", url, flags=re.DOTALL)
    return re.sub(r"(?i)(password=)[^&]*", r"\1***", url)


@dataclass(frozen=True)
class Login:
    """A credential provider for redis-py, which shows as stars in Celery's reports."""

    words: tuple[str, ...] = field(repr=False)
    """The user's name, if there is one, and the password."""

    def get_credentials(self) -> tuple[str, ...]:
        return self.words

    def __json__(self) -> str:
        return "***"


@dataclass(frozen=True)
class Sentinels:
    """The Redis sentinels that know which server is currently the pool's master."""

    hosts: tuple[tuple[str, int], ...]
    master: str
    login: Login | None
    """The login for the sentinels themselves, and not for the master."""


@dataclass(frozen=True)
class Address:
    """A pool's address. Neither `str` nor `repr` shows its password."""

    url: str = field(repr=False)
    """The form that JOBYARD_URL takes."""
    for_redis: str = field(repr=False)
    for_celery: str = field(repr=False)
    db: int
    sentinels: Sentinels | None = None
    ssh: SshHost | None = None
    """The account whose embedded pool it is, if that is reached through a tunnel."""
    ssh_home: str = ""
    """That pool's JOBYARD_HOME, if it is not the usual one."""

    def __str__(self) -> str:
        return self.url if self.ssh else redact(self.url)

    @property
    def has_password(self) -> bool:
        return str(self) != self.url

    @property
    def host(self) -> str | None:
        """The host of its Redis, if it names one."""
        return urlsplit(self.for_redis).hostname

    @property
    def socket_file(self) -> Path | None:
        parts = urlsplit(self.for_redis)
        return Path(unquote(parts.path)) if parts.scheme == "unix" else None

    def refuse_ssh(self) -> None:
        """Raise if this address is a tunnel, through which Celery cannot connect."""
        if self.ssh:
            raise InvalidInput(
                f"Only clients can use {self}. Run this on {self.ssh}. To make this machine a "
                "node, run `jobyard add` there."
            )

    @classmethod
    def parse(cls, url: object) -> "Address":
        """Parse a URL, or raise InvalidInput with a message that does not show the password."""
        if not isinstance(url, str):
            raise InvalidInput(f"A pool's address is text, not {type(url).__name__}. {_FORMS}")
        try:
            return cls._parse(url.strip())
        except ValueError:
            # The parser's own message may quote a piece of the password.
            raise InvalidInput(
                f"{redact(url)!r} is not a pool's address. {_FORMS} "
                "Percent-encode any / ? # or @ in a password."
            ) from None

    @classmethod
    def _parse(cls, url: str) -> "Address":
        if url.startswith("sentinel://"):
            return cls._parse_sentinels(url)
        if url.startswith("ssh://"):
            return cls._parse_ssh(url)
        parts = urlsplit(url)
        if parts.scheme in _HOST_SCHEMES and parts.hostname and parts.port != 0:
            return cls._parse_host(parts)
        if parts.scheme in _SOCKET_SCHEMES and parts.path and not parts.hostname:
            return cls._parse_socket(parts)
        raise ValueError

    @classmethod
    def _parse_ssh(cls, url: str) -> "Address":
        host, _, path = url.removeprefix("ssh://").partition("/")
        home = unquote(path).rstrip("/")
        if not home.isprintable():
            raise ValueError
        if home and not home.startswith("~/"):
            home = f"/{home}"
        return cls(url.rstrip("/"), "redis://", "", 0, ssh=SshHost.parse(host), ssh_home=home)

    @classmethod
    def _parse_host(cls, parts: SplitResult) -> "Address":
        netloc, query = _netloc_and_query(parts)
        if parts.scheme == "rediss":  # By default, kombu would trust any certificate.
            query.setdefault("ssl_cert_reqs", "required")
        db = int(query.pop("db", "") or parts.path.strip("/") or 0)
        url = _join_url(parts.scheme, netloc, f"/{db}" if db else "", query)
        return cls(url, for_redis=url, for_celery=url, db=db)

    @classmethod
    def _parse_socket(cls, parts: SplitResult) -> "Address":
        """Parse a socket's URL. Celery and redis-py name its scheme and database differently."""
        netloc, query = _netloc_and_query(parts)
        db = int(query.pop("virtual_host", "") or query.pop("db", "0"))
        celery_query, redis_query = dict(query), dict(query)
        if db:
            celery_query["virtual_host"] = str(db)
            redis_query["db"] = str(db)
        for_celery = _join_url("redis+socket", netloc, parts.path, celery_query)
        for_redis = _join_url("unix", netloc, parts.path, redis_query)
        return cls(for_celery, for_redis=for_redis, for_celery=for_celery, db=db)

    @classmethod
    def _parse_sentinels(cls, url: str) -> "Address":
        """Parse a list of sentinels. Celery takes them as one URL each, with semicolons between."""
        match = _SENTINEL_URL.fullmatch(url)
        if not match:
            raise ValueError
        master_login = match["login"] or ""
        db = int(match["db"] or 0)
        hosts = tuple(_parse_sentinel_host(text) for text in match["hosts"].split(","))
        sentinels = Sentinels(hosts, match["master"], _parse_sentinel_login(match["query"] or ""))
        for_celery = ";".join(
            f"sentinel://{master_login}{join_host_port(host, port)}/{db}" for host, port in hosts
        )
        return cls(url, f"redis://{master_login}/{db}", for_celery, db, sentinels)


def _netloc_and_query(parts: SplitResult) -> tuple[str, dict[str, str]]:
    """Return a URL's login and host, and its query.

    A password in the query is moved in front of the host, because Celery reads it only there.
    """
    query = dict(parse_qsl(parts.query))
    login, _, host = parts.netloc.rpartition("@")
    if "password" in query:
        username = query.pop("username", unquote(parts.username or ""))
        password = query.pop("password")
        login = f"{quote(username, safe='')}:{quote(password, safe='')}"
    netloc = f"{login}@{host}" if login else host
    return netloc, query


def _parse_sentinel_host(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or _SENTINEL_PORT


def _parse_sentinel_login(query_text: str) -> Login | None:
    """Return the sentinels' own login from a URL's query, which may hold nothing else."""
    query = dict(parse_qsl(query_text))
    username = query.pop("sentinel_username", "")
    password = query.pop("sentinel_password", "")
    if query:
        raise ValueError
    if not password:
        return None
    return Login((username, password) if username else (password,))


def _join_url(scheme: str, netloc: str, path: str, query: dict[str, str]) -> str:
    url = f"{scheme}://{netloc}{path}"
    return f"{url}?{urlencode(query)}" if query else url


def join_host_port(host: str, port: int) -> str:
    """Return HOST:PORT, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
