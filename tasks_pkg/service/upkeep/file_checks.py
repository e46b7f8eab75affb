"""Checks that a pool's files go where all can reach them, and stay out of Redis's memory."""

import os
from collections.abc import Sequence

from tasks_pkg.files.probes import probe, probe_server
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.model import capabilities
from tasks_pkg.model.places.address import redact
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.values.units import MB, show_size
from tasks_pkg.service.upkeep.verdicts import Results
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

_NOTABLE_IN_REDIS = 100 * MB


def check_files(settings: Settings, store: Store, workers: Sequence[WorkerInfo]) -> Results:
    listing = store.file_directory.listing()
    findings = [
        *_on_workers(workers),
        *_from_here(settings, workers, listing),
        *(_of_server(store, workers, listing) if listing else ()),
        *_in_redis(settings, store, listing),
    ]
    stores = {worker.files or "Redis" for worker in workers}
    stores = stores or {redact(settings.files or (listing.folder if listing else "Redis"))}
    yield from findings or [("ok", f"Files go to {', '.join(sorted(stores))}.")]


def _on_workers(workers: Sequence[WorkerInfo]) -> Results:
    for worker in workers:
        if worker.files_problem:
            text = (
                f"{worker.name} cannot use {worker.files} ({worker.files_problem}), so "
                "files stay on its node. Check JOBYARD_FILES and its keys there."
            )
            yield "problem", text


def _from_here(
    settings: Settings, workers: Sequence[WorkerInfo], listing: ServerListing | None
) -> Results:
    stores = {worker.files for worker in workers if worker.files and not worker.files_problem}
    stores.discard(listing.folder if listing else "")
    if own := settings.files:
        # Workers list their stores without passwords, so our own address replaces that form.
        stores.discard(redact(own))
        stores.add(own)
    for store in sorted(stores):
        if store.startswith("/") and store != own and not os.path.isdir(store):
            text = (
                f"Workers keep files in {store}, which is not here. Mount it, or give "
                "them a JOBYARD_FILES that all can reach."
            )
            yield "warning", text
        elif problem := probe(store):
            text = (
                f"{redact(store)} cannot be used from here ({problem}). "
                "Check the address, and this machine's keys or permissions."
            )
            yield "problem", text


def _of_server(store: Store, workers: Sequence[WorkerInfo], listing: ServerListing) -> Results:
    fix = f"Let it reach port {listing.port} of {listing.host}" if listing.port else "Restart it"
    for worker in workers:
        if capabilities.FILE_SERVER not in worker.supports:
            text = (
                f"{worker.name} is too old to use the pool's file server, so the whole pool keeps "
                "its code and files in Redis where it can. Upgrade Jobyard there."
            )
            yield "warning", text
        elif worker.file_server_problem and not worker.files:
            text = (
                f"{worker.name} cannot reach the pool's file server "
                f"({worker.file_server_problem}), so its files go to Redis, up to "
                f"{show_size(listing.redis_total_limit)} for the whole pool. {fix}, or use "
                "`jobyard add`."
            )
            yield "warning", text
    if problem := probe_server(store.file_server):
        text = (
            f"The pool's file server fails ({problem}). Check {listing.folder} on {listing.host}."
        )
        yield "problem", text
    elif problem := store.file_directory.reachability.problem:
        text = (
            f"This machine cannot reach the pool's file server ({problem}), so it uploads to Redis "
            "and downloads through Redis. Check that the server runs, and any firewall."
        )
        yield "warning", text


def _in_redis(settings: Settings, store: Store, listing: ServerListing | None) -> Results:
    chunks = store.file_chunks
    if chunks.used_memory() < _NOTABLE_IN_REDIS:  # This spares a scan of all the keys.
        return
    if (size := chunks.size_in_redis(chunks.names())) >= _NOTABLE_IN_REDIS:
        limit = show_size((listing or settings).redis_total_limit)
        fix = (
            "Run"
            if listing or settings.files
            else "Set JOBYARD_FILES on the workers and here, and run"
        )
        text = (
            f"{show_size(size)} of jobs' files are in Redis's memory, which takes no more files "
            f"beyond {limit}. {fix} `jobyard move-files`."
        )
        yield "warning", text
