"""Calls the function of a job that has been checked out, and prints its result."""

import os
import sys

from tasks_pkg.runtime import current
from tasks_pkg.runtime.awaiting import call_and_await
from tasks_pkg.runtime.fork_server import function
from tasks_pkg.runtime.wire import protocol


def main() -> None:
    if not (rerun := current.read_rerun()):
        sys.exit("Run the rerun.sh that `jobyard checkout` has written.")
    if rerun.python not in (None, "{}.{}".format(*sys.version_info)):
        sys.exit(f"The function was compiled by Python {rerun.python}. Run it with that version.")
    folder = os.path.dirname(os.environ[protocol.RERUN_VARIABLE])
    root = os.path.dirname(folder)
    launch = protocol.FunctionLaunch(
        root,
        paths=[],
        pickles=list(rerun.pickles),
        python=rerun.python,
        script=rerun.script and os.path.join(root, rerun.script),
        log_level=rerun.log_level,
        reports_signature=False,
        is_traced=False,
    )
    function.pose_as_submitter(launch)
    call = function.load_call(folder, launch)
    current.provide_params(call.named)
    print(repr(call_and_await(call.function, *call.args, **call.kwargs)))


if __name__ == "__main__":
    main()
