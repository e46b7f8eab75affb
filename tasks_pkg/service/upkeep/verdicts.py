"""Defines what one of the doctor's checks yields."""

from collections.abc import Iterator
from typing import Literal

Verdict = Literal["ok", "warning", "problem"]
Results = Iterator[tuple[Verdict, str]]
