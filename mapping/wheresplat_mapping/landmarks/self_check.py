"""A map's check of itself: each of some keyframes is localized without its own stretch.

This flatters the map. The splat, the descriptors and the landmarks' positions were all made with
that stretch, and the photos share the capture's camera and light.
"""

from typing import Any

import numpy as np

from wheresplat import Localized, Localizer, Map
from wheresplat_mapping.progress import Progress, reported

CHECKED_VIEWS = 20
STRETCH_SHARE = 0.02  # of the keyframes, left out on each side of the one being checked
MAX_REACH = 5  # keyframes


def check_map(site: Map, device: str, progress: Progress) -> dict[str, Any]:
    """Errors are in the world's units; a median is None if most views were not localized."""
    count = len(site.keyframes)
    views = np.unique(((np.arange(CHECKED_VIEWS) + 0.5) * count / CHECKED_VIEWS).astype(int))
    reach = min(round(STRETCH_SHARE * count), MAX_REACH)
    localizer, results = Localizer(site, device=device), []
    for view in reported(views.tolist(), "Checking the map", progress):
        keyframe = site.keyframes[view]
        others = localizer.without(range(view - reach, view + reach + 1))
        found = others.localize(keyframe.jpeg, keyframe.camera)
        entry: dict[str, Any] = {"name": keyframe.name, "error": None, "deg": None, "reason": None}
        if isinstance(found, Localized):
            truth = site.to_world(keyframe.cam_from_map)
            entry["error"] = found.cam_from_world.distance_to(truth)
            entry["deg"] = found.cam_from_world.degrees_to(truth)
        else:
            entry["reason"] = found.reason.value
        results.append(entry)

    def median(key: str) -> float | None:
        value = np.median([np.inf if entry[key] is None else entry[key] for entry in results])
        return float(value) if np.isfinite(value) else None

    return {
        "views": len(results),
        "localized": sum(entry["reason"] is None for entry in results),
        "median_error": median("error"),
        "median_deg": median("deg"),
        "results": results,
    }
