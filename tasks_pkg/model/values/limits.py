"""The limits that docs/limits.md states."""

from tasks_pkg.model.values.units import KB, MB

# Each is one Redis string, which holds 512 MiB at most.
ARGUMENTS = 500 * MB
RESULT = 500 * MB

CODE = 500 * MB
CODE_FILES = 50_000
LARGE_FILE = 25 * MB
DATA_FOLDER = 100 * MB
DATA_FOLDER_FILES = 5_000

# Linux takes at most 128 KiB in one argument or environment variable.
ARGUMENT_TEXT = 120 * KB
JSON_RESULT = 8 * MB

CONFIGS = 1 * MB

BATCH_JOBS = 1_000_000
BATCH_FILE = 20 * MB
YAML_FILE = 1 * MB
NESTING = 20

METRIC_NAMES = 1_000
FULL_HISTORY = 100_000

# Lua writes a number with 14 digits.
SHARDS = 10**13
