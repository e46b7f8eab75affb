import subprocess
import sys

DAEMON = """
import os, signal
from tasks_pkg.local.stop_signals import StopSignals

signals = StopSignals()
signal.set_wakeup_fd(-1)
os.kill(os.getpid(), signal.SIGTERM)
print(signals.wait(5))
"""


def test_a_stop_is_heard_after_asyncio_has_reset_the_wakeup_descriptor_in_a_fork():
    assert subprocess.check_output([sys.executable, "-c", DAEMON], text=True) == "True\n"
