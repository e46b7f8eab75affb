"""`make bench`, or `python -m benchmarks [--quick] [--turns N] [PART]...`.

See docs/reference/performance.md.
"""

import argparse
import compileall
import importlib.util
import os
import sysconfig
import tempfile

from benchmarks import targets
from benchmarks.comparisons import no_ops, peers, sweeps
from benchmarks.features import dashboard, environments, nodes, record
from benchmarks.load import fleet, large_requests, overheads, scale, sharing
from benchmarks.offline import go_offline, is_offline
from benchmarks.stage import Figures
from tests.support.cluster import REPOSITORY
from tests.support.programs import program


def with_peers(figures):
    names = ["Jobyard", "RQ", "Celery"]
    if figures.quick:
        # Tests make quick runs on a busy machine, and Ray gives up if it needs 30 s to start.
        print("Ray is left out of a quick run.")
    elif is_offline() and importlib.util.find_spec("ray"):
        names.append("Ray")
    else:
        print("Ray is left out: it is not installed, or no network namespace could be made.")
    peers.measure(figures, names)


PARTS = {
    "peers": with_peers,
    "sweeps": sweeps.measure,
    "no-ops": no_ops.measure,
    "scale": scale.measure,
    "sharing": sharing.measure,
    "large": large_requests.measure,
    "record": record.measure,
    "fleet": fleet.measure,
    "overheads": overheads.measure,
    "environments": environments.measure,
    "dashboard": dashboard.measure,
}
HALVES = {"digits": sweeps.measure_digits, "pytorch": sweeps.measure_pytorch}
"""These make up `sweeps`, and can be named to run one without the other."""
ONLINE_PARTS = {"nodes": nodes.measure}
"""These need a package index, so they run only by name, and apart from the others."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join(PARTS | HALVES | ONLINE_PARTS)
    parser.add_argument("parts", nargs="*", metavar="PART", help=names)
    parser.add_argument("--quick", action="store_true", help="only show that they run")
    parser.add_argument("--turns", type=int, default=3, metavar="N", help="repeat N times, not 3")
    args = parser.parse_args()
    known = ONLINE_PARTS if args.parts and args.parts[0] in ONLINE_PARTS else PARTS | HALVES
    if unknown := set(args.parts) - set(known):
        parser.error(f"there is no part {min(unknown)}, or it has to run alone")
    if "dashboard" in (args.parts or PARTS):
        program("firefox")  # It may have to be fetched.
    if not args.quick and {"sweeps", "no-ops", *HALVES} & set(args.parts or PARTS):
        program("parallel")
    if known is not ONLINE_PARTS and not (is_offline() or "BENCH_OFFLINE" in os.environ):
        go_offline()
    if not args.quick:
        ours = [REPOSITORY / name for name in ("tasks_pkg", "workers", "scheduler")]
        for folder in (*ours, sysconfig.get_path("purelib")):
            compileall.compile_dir(folder, quiet=2)

    figures = Figures(args.quick, args.turns)
    with tempfile.TemporaryDirectory() as home:
        os.environ["JOBYARD_HOME"] = home
        for part in args.parts or PARTS:
            known[part](figures)
    for (measure, who), samples in sorted(figures.samples.items(), key=lambda item: item[0][0]):
        spread = f" ({min(samples):,.4g} to {max(samples):,.4g})" if samples[1:] else ""
        print(f"{measure}: {who}: {figures.median(measure, who):,.1f}{spread}")
    print("", *targets.verdicts(figures), sep="\n")


if __name__ == "__main__":
    main()
