"""An unchanged script, which prints a metric and a result."""

import json
import sys
from pathlib import Path

depth = int(sys.argv[sys.argv.index("--depth") + 1])
words = Path("words.txt").read_text().split()
Path("scores.txt").write_text(str(depth))
print(f"acc {depth / 10}")
print(json.dumps({"score": depth * len(words)}))
