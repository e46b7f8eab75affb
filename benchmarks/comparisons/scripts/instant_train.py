"""Stands in for the digits script in a quick run: it takes the same flags, and trains nothing."""

import argparse
import json

parser = argparse.ArgumentParser()
for name in ("lr", "alpha", "epochs", "seed"):
    parser.add_argument(f"--{name}", type=float, default=0)
acc = sum(vars(parser.parse_args()).values())

print(f"epoch 0 acc {acc}")
print(json.dumps({"acc": acc}))
