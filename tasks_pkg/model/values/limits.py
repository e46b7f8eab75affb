"""Defines the limits that docs/reference/limits.md states."""

from tasks_pkg.model.values.units import KB, MB

# A pickled call and a pickled result are each one Redis string, which holds at most 512 MiB.
ARGUMENTS = 500 * MB
RESULT = 500 * MB

# A project with more bytes or more files than this is refused.
CODE = 500 * MB
CODE_FILES = 50_000
# A file or a folder of data beyond these limits is left out of the snapshot by default.
LARGE_FILE = 25 * MB
DATA_FOLDER = 100 * MB
DATA_FOLDER_FILES = 5_000
# A linked folder that is no package or project is taken for data if it has more entries than this.
LINKED_ENTRIES_TO_JUDGE = 500
# A link to a folder of source stays a link if there are more entries than this to go through.
LINKED_ENTRIES = 10_000
# Behind such a link, these bound what is shipped beside the source: one file, all of them, and the
# entries of a package's folder of resources.
LINKED_DATA_FILE = 1 * MB
LINKED_DATA = 10 * MB
LINKED_RESOURCES = 100

# What is shipped of a package that was installed from a path, and what is read as a lock file.
LOCAL_PACKAGE = 50 * MB
LOCK_FILE = 20 * MB

# Linux accepts at most 128 KiB in one argument or environment variable.
ARGUMENT_TEXT = 120 * KB
# For all of them together it accepts a quarter of the stack's limit, which is usually 8 MiB.
USUAL_COMMAND = 2 * 2**20
LARGEST_COMMAND = 6 * 2**20

JSON_RESULT = 8 * MB
CONFIGS = 1 * MB

NOTE = 10_000

RETRIES = 1_000

SHORTEST_SECRET = 4

# A job's state lists its dependencies, and one script must be able to check them all.
DEPENDENCY_JOBS = 20_000
DEPENDENCY_GROUPS = 1_000

BATCH_JOBS = 1_000_000
BATCH_FILE = 20 * MB
YAML_FILE = 1 * MB
NESTING = 20

METRIC_NAMES = 1_000
# Loggers may repeat a name, in several folders and formats.
LOGGED_SERIES = 10 * METRIC_NAMES
# A metric's history becomes ten times sparser each time that it has grown by this many values.
FULL_HISTORY = 100_000

# Lua writes a number with only 14 significant digits, and a shard's number must stay exact.
SHARDS = 10**13
