"""Reads a metric's history from Redis and the file store, and records that one has moved there."""

from typing import NamedTuple

from tasks_pkg.curves.history import OUTLINE_POINTS, POINT, TIME, History, Packed
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.metrics import Curve
from tasks_pkg.model.record import JobState, Stored
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.scripting.script import Script, new_token


class StoredCurve(NamedTuple):
    """What Redis has of one metric, at one moment."""

    summary: bytes
    in_redis: Packed
    file: Stored | None
    moved: int
    """How many of the history's first points are to be taken from the file."""

    @property
    def curve(self) -> Curve:
        return decode(self.summary, Curve)

    def packed(self, files: FileStore) -> Packed:
        """Return all the stored points. If their file cannot be read, raise `FileUnavailable`."""
        rest = self.in_redis.between(self.moved, self.curve.kept)
        if not (self.file and self.moved):
            return rest
        in_file = Packed.from_file(b"".join(files.read(self.file)))
        return in_file.between(0, self.moved).followed_by(rest)

    def whole(self, files: FileStore) -> History:
        return History.unpack(self.packed(files)).with_last_value(self.curve)

    def outline(self) -> History | None:
        """Return a moved curve's outline, unless a later attempt has changed the curve."""
        length = self.file.size // (POINT.size + TIME.size) if self.file else None
        if length == self.moved == self.curve.kept:
            return History.unpack(self.in_redis).with_last_value(self.curve)
        return None


class Move(NamedTuple):
    """A long curve that a worker has taken, to move it to the file store."""

    output: str
    metric: str
    token: str

    @property
    def folder(self) -> str:
        """Its folder in the file store. Unless the move is committed, `prune` empties that."""
        return f"{self.output}/{self.token}"


class TakeLongCurve(Script, frozen=True):
    host: str
    token: str


class CommitMove(Script, frozen=True):
    output: str
    metric: str
    token: str
    summary: bytes
    file: bytes
    length: int
    outline_points: bytes
    outline_times: bytes


class OfferOldCurves(Script, frozen=True):
    pass


class StoredCurves:
    """The histories of the pool's metrics. An `output` is the name in a job's state."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def get(self, output: str, metric: str) -> StoredCurve | None:
        summary, points, times, file, moved = self._client.bulk.read_together(
            ("HGET", keys.metrics(output), metric),
            ("GET", keys.curve(output, metric)),
            ("GET", keys.curve_times(output, metric)),
            ("HGET", keys.curve_files(output), metric),
            ("HGET", keys.moved_points(output), metric),
        )
        if not summary:
            return None
        in_redis = Packed(points or b"", times or b"")
        return StoredCurve(summary, in_redis, file and decode(file, Stored), int(moved or 0))

    def of_job(self, state: JobState, metric: str) -> StoredCurve | None:
        """Return a job's curve. A cache hit's own takes the place of its source's."""
        own = self.get(state.id, metric) if state.has_own_curves else None
        return own or self.get(state.output or "", metric)

    def offer_old_curves(self) -> bool:
        """Offer more of older versions' long curves for moving. Return whether none is left."""
        return bool(self._client.run(OfferOldCurves()))

    def take_long_curve(self, worker_name: str) -> Move | None:
        """Take a long curve to move, from a job that ran on this worker's host."""
        host, token = worker_name.rpartition("@")[2], new_token()
        if not (taken := self._client.run(TakeLongCurve(host, token))):
            return None
        output, metric = decoded(taken)
        return Move(output, metric, token)

    def commit(self, move: Move, stored: StoredCurve, packed: Packed, file: Stored) -> None:
        """Leave only a curve's outline in Redis, now that `file` has all of its points."""
        outline = Packed.of(History.unpack(packed).thinned(OUTLINE_POINTS).timed_samples())
        self._client.run(CommitMove(*move, stored.summary, encode(file), packed.length, *outline))
