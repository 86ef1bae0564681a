"""Results go to stdout, and all else to stderr. No text is read as markup or as an escape code."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any, TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def show(line: str = "") -> None:
    """Print one line of a result."""
    _write(line, sys.stdout)


def note(line: str) -> None:
    """Print one line that is not part of the result."""
    _write(line, sys.stderr)


def show_json(value: Any) -> None:
    show(json.dumps(value))


def show_rows(rows: Mapping[str, str]) -> None:
    """Print labels and values in two columns."""
    width = max(map(len, rows))
    for label, value in rows.items():
        show(f"{label:<{width}}  {value}")


def _write(line: str, stream: TextIO) -> None:
    line = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
