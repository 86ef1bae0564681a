"""A map in a few lines, for people."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wheresplat_cli.terminal import show_rows

if TYPE_CHECKING:
    from wheresplat import Map


def show_summary(site: Map, path: Path) -> None:
    facts = site.describe()
    rows = {
        "Map": f"{path} ({path.stat().st_size / 1e6:.1f} MB, version {site.version})",
        "Photos": f"{facts['keyframes']:,}",
    }
    show_rows(rows)
