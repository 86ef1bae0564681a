"""Where a map is likely to let a query down, judged at each of its photos."""

from dataclasses import dataclass

import numpy as np

from wheresplat.maps.map import Map

MIN_LANDMARK_SHARE = 0.25  # of the median photo's landmarks
MIN_LANDMARKS = 50
FAR_OFF_RATIO = 5.0  # to the self-check's median error
NEAR_ENOUGH = 0.005  # of the median depth seen: so small an error is never far off
PLACE_RADIUS = 0.4  # of the median depth seen
PLACE_DEGREES = 50.0  # between the views of one place

MORE_VIEWS = "Photograph this place again from more positions, with the views overlapping."
ADVICE = {
    "poor_image": "Photograph this place again, more slowly or in more light.",
    "ambiguous": "It looks like another place. Have clients send a position prior here.",
    "weak_geometry": "Add photos from further back, that take in things near and far.",
}
PLAIN = "The view is plain, blurred or seen once. Add sharp photos that take in more detail."


@dataclass(frozen=True)
class WeakPlace:
    keyframes: list[int]  # the worst first
    finding: str  # about that one
    advice: str


def find_weak_places(site: Map) -> list[WeakPlace]:
    """The worst first. Photos that show the same from nearby make one place."""
    places: list[WeakPlace] = []
    faults = _check_faults(site)
    faults |= {index: fault for index, fault in _sparse_photos(site).items() if index not in faults}
    for index, (finding, advice) in faults.items():
        home = next((p for p in places if _same_place(site, p.keyframes[0], index)), None)
        if home:
            home.keyframes.append(index)
        else:
            places.append(WeakPlace([index], finding, advice))
    return places


def _check_faults(site: Map) -> dict[int, tuple[str, str]]:
    indices = {keyframe.name: index for index, keyframe in enumerate(site.keyframes)}
    check = site.record.get("check")
    results = [r for r in check["results"] if r["name"] in indices] if check else []
    faults = {
        indices[r["name"]]: (
            f"was not localized in the self-check ({r['reason']})",
            ADVICE.get(r["reason"] or "", MORE_VIEWS),
        )
        for r in results
        if r["error"] is None
    }
    if errors := {indices[r["name"]]: r["error"] for r in results if r["error"] is not None}:
        median = float(np.median([*errors.values()]))
        limit = max(FAR_OFF_RATIO * median, NEAR_ENOUGH * site.world_from_map.scale)
        for index in sorted(errors, key=errors.__getitem__, reverse=True):
            if errors[index] > limit:
                off = length_text(errors[index], site.units)
                faults[index] = f"was {off} off in the self-check", MORE_VIEWS
    return faults


def _sparse_photos(site: Map) -> dict[int, tuple[str, str]]:
    counts = np.bincount(site.observations.keyframes, minlength=len(site.keyframes))
    usual = np.median(counts)
    return {
        int(index): (f"shows {counts[index]:,} landmarks; the median is {usual:,.0f}", PLAIN)
        for index in np.argsort(counts, kind="stable")
        if counts[index] < max(MIN_LANDMARKS, MIN_LANDMARK_SHARE * usual)
    }


def _same_place(site: Map, first: int, second: int) -> bool:
    a, b = (site.keyframes[index].cam_from_map for index in (first, second))
    alike = a.rotation[2] @ b.rotation[2] > np.cos(np.radians(PLACE_DEGREES))
    return bool(alike and a.distance_to(b) < PLACE_RADIUS)


def length_text(length: float, units: str) -> str:
    if units != "metres":
        return f"{length:.3g} units"
    if length < 0.01:
        return f"{1000 * length:.2g} mm"
    return f"{100 * length:.3g} cm" if length < 1 else f"{length:.4g} m"
