"""A pool's address, in the spellings that redis-py, Celery and people each need."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from tasks_pkg.model.errors import InvalidInput

_HOST_SCHEMES, _SOCKET_SCHEMES = ("redis", "rediss"), ("redis+socket", "unix")
STARTS = tuple(f"{scheme}://" for scheme in (*_HOST_SCHEMES, *_SOCKET_SCHEMES, "sentinel"))
"""How an address may begin."""

_FORMS = (
    "Use redis://[:password@]host[:port][/db], rediss://..., redis+socket:///path or "
    "sentinel://[:password@]host[:port],host[:port]/master[/db]."
)


def redact(url: str) -> str:
    """`url` with its password starred, however badly the rest is formed."""
    url = re.sub(r"^((?:[\w+]+:/+)?[^:@/]*:).*@", r"\1***@", url, flags=re.DOTALL)
    return re.sub(r"(?i)(password=)[^&]*", r"\1***", url)


@dataclass(frozen=True)
class Login:
    """What redis-py takes as a credential provider. Celery's reports show it starred."""

    words: tuple[str, ...] = field(repr=False)

    def get_credentials(self) -> tuple[str, ...]:
        return self.words

    def __json__(self) -> str:
        return "***"


@dataclass(frozen=True)
class Sentinels:
    hosts: tuple[tuple[str, int], ...]
    master: str
    login: Login | None
    """For the sentinels themselves."""


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    """As JOBYARD_URL takes it."""
    for_redis: str = field(repr=False)
    for_celery: str = field(repr=False)
    db: int
    sentinels: Sentinels | None = None

    def __str__(self) -> str:
        return redact(self.url)

    @property
    def has_password(self) -> bool:
        return str(self) != self.url

    @classmethod
    def parse(cls, url: object) -> "Address":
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
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        user, _, place = parts.netloc.rpartition("@")
        # Celery takes a password only before the host.
        if "password" in query:
            name = query.pop("username", unquote(parts.username or ""))
            user = f"{quote(name, safe='')}:{quote(query.pop('password'), safe='')}"

        def spelled(scheme: str, path: str, more: dict[str, str]) -> str:
            rest = urlencode(query | more)
            return f"{scheme}://{user}{'@' * bool(user)}{place}{path}{'?' * bool(rest)}{rest}"

        if parts.scheme in _HOST_SCHEMES and parts.hostname and parts.port != 0:
            if parts.scheme == "rediss":  # Unless told, kombu would trust any certificate.
                query.setdefault("ssl_cert_reqs", "required")
            db = int(query.pop("db", "") or parts.path.strip("/") or 0)
            url = spelled(parts.scheme, f"/{db}" if db else "", {})
            return cls(url, url, url, db)
        if parts.scheme in _SOCKET_SCHEMES and parts.path and not parts.hostname:
            db = int(query.pop("virtual_host", "") or query.pop("db", "0"))
            url = spelled("redis+socket", parts.path, {"virtual_host": str(db)} if db else {})
            return cls(url, spelled("unix", parts.path, {"db": str(db)} if db else {}), url, db)
        raise ValueError

    @classmethod
    def _parse_sentinels(cls, url: str) -> "Address":
        match = re.fullmatch(
            r"sentinel://([^/?#@]*@)?([^/?#@;]+)/([\w.-]+)(?:/(\d+))?/?(?:\?(.*))?", url
        )
        if not match:
            raise ValueError
        user, places, db = match[1] or "", match[2].split(","), int(match[4] or 0)
        query = dict(parse_qsl(match[5]))
        words = [query.pop(f"sentinel_{name}", "") for name in ("username", "password")]
        hosts = [
            (each.hostname or "", each.port or 26379)
            for each in map(urlsplit, (f"//{place}" for place in places))
        ]
        if query or not all(host for host, _ in hosts):
            raise ValueError
        login = Login(tuple(filter(None, words))) if words[1] else None
        for_celery = ";".join(
            f"sentinel://{user}{f'[{host}]' if ':' in host else host}:{port}/{db}"
            for host, port in hosts
        )
        sentinels = Sentinels(tuple(hosts), match[3], login)
        return cls(url, f"redis://{user}/{db}", for_celery, db, sentinels)
