"""A map's check of itself: each of some keyframes is localized without its own stretch.

This flatters the map. The descriptors and the landmarks' positions were made with
that stretch, and the photos share the capture's camera and light.
"""

from collections.abc import Callable

import numpy as np

from wheresplat import Localized, Localizer, Map
from wheresplat.arrays import Pixels
from wheresplat.localize.options import LocalizeOptions, PolicyOptions, RefinementOptions
from wheresplat.maps.record import CheckedView, SelfCheck
from wheresplat_mapping.progress import Progress, reported

CHECKED_VIEWS = 20
STRETCH_SHARE = 0.02  # of the keyframes, left out on each side of the one being checked
MAX_REACH = 5  # keyframes
# The splat's rescues would bear out any photo that it was trained on.
WITHOUT_SPLAT = LocalizeOptions(
    refinement=RefinementOptions(render=False), policy=PolicyOptions(field=False)
)


def check_map(
    site: Map, picture: Callable[[int], Pixels], device: str, progress: Progress
) -> SelfCheck:
    count = len(site.keyframes)
    views = np.unique(((np.arange(CHECKED_VIEWS) + 0.5) * count / CHECKED_VIEWS).astype(int))
    reach = min(round(STRETCH_SHARE * count), MAX_REACH)
    localizer, results = Localizer(site, device=device, options=WITHOUT_SPLAT), []
    for view in reported(views.tolist(), "Checking the map", progress):
        keyframe = site.keyframes[view]
        others = localizer.without(range(view - reach, view + reach + 1))
        found = others.localize(picture(view), keyframe.camera)
        entry = CheckedView(name=keyframe.name, error=None, deg=None, reason=None)
        if isinstance(found, Localized):
            truth = site.to_world(keyframe.cam_from_map)
            entry["error"] = found.cam_from_world.distance_to(truth)
            entry["deg"] = found.cam_from_world.degrees_to(truth)
        else:
            entry["reason"] = found.reason.value
        results.append(entry)
    return {
        "views": len(results),
        "localized": sum(entry["reason"] is None for entry in results),
        "median_error": _median([entry["error"] for entry in results]),
        "median_deg": _median([entry["deg"] for entry in results]),
        "results": results,
    }


def _median(errors: list[float | None]) -> float | None:
    """Failures count as infinitely far off; dropping them would flatter."""
    median = np.median([np.inf if error is None else error for error in errors])
    return float(median) if np.isfinite(median) else None
