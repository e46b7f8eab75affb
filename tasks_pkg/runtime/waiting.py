"""Tells a job's worker that the job is waiting for other jobs, so that those can have its slot."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from tasks_pkg.runtime.wire import protocol

MOST_NAMED = 20


@contextlib.contextmanager
def waiting_for(ids: Sequence[str]) -> Iterator[None]:
    """Enclose a wait for some jobs or batches. Outside a job, this does nothing."""
    address = os.environ.get(protocol.CHANNEL_VARIABLE, "")
    with contextlib.ExitStack() as stack:
        if address.startswith(protocol.CHANNEL_PREFIX):  # A worker of Jobyard 0.1 lends no slots.
            from tasks_pkg.runtime.wire.channel import Channel  # Only a job needs this import.

            with contextlib.suppress(OSError):  # This process may have outlived its job.
                request = protocol.WAIT_REQUEST, ids[:MOST_NAMED]
                stack.enter_context(Channel(address).hold_request(*request))
        yield
