"""A map in a few lines, for people."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wheresplat_cli.terminal import show_rows

if TYPE_CHECKING:
    from wheresplat.maps.info import MapInfo
    from wheresplat.maps.record import SelfCheck


def show_summary(site: MapInfo, path: Path, seconds: float | None = None) -> None:
    """`seconds` is how long the map took to build."""
    left_out = site.record.get("left_out")
    rows = {
        "Map": f"{path} ({path.stat().st_size / 1e6:.1f} MB, version {site.version})",
        "Photos": f"{len(site.centres):,}"
        + (f", and {len(left_out):,} left out (`wheresplat report` says why)" if left_out else ""),
        "Content": f"{site.gaussians:,} Gaussians, {site.landmarks:,} landmarks, "
        f"{site.features} features",
        "Units": site.units,
    }
    if len(site.cameras) == 1:
        rows["Camera"] = str(*site.cameras)
    if earth := site.earth:
        latitude, longitude, height = earth.origin
        rows["Earth"] = (
            f"origin at {latitude:.7f}, {longitude:.7f}, {height:.2f} m ({earth.datum}); "
            f"fitted to {earth.error_m:.2f} m"
        )
    if check := site.record.get("check"):
        rows["Self-check"] = _check_text(check, site.units)
        rows[""] = "This flatters the map: photos from another day or camera will do worse."
    if seconds is not None:
        rows["Built in"] = f"{seconds:.0f} s"
    show_rows(rows)


def error_text(distance: float, degrees: float, units: str) -> str:
    length = f"{100 * distance:.3f} cm" if units == "metres" else f"{distance:.3g} units"
    return f"{length}, {degrees:.3f} degrees"


def _check_text(check: SelfCheck, units: str) -> str:
    text = f"{check['localized']} of {check['views']} held-out mapping photos localized"
    if check["median_error"] is None or check["median_deg"] is None:
        return text
    return f"{text}; median error {error_text(check['median_error'], check['median_deg'], units)}"
