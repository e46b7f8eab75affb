"""Makes `python -m tasks_pkg` run the `jobyard` command."""

from tasks_pkg.cli import main

main()
