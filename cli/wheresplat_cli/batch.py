"""Localizing many photos, where one bad photo must not stop the rest."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wheresplat import Client, InputError, Localized, Localizer, NotLocalized
from wheresplat.evaluation.image_metrics import ImageMetrics, mean_fidelity
from wheresplat.evaluation.poses import KnownQuery, score
from wheresplat.localize.result import Result
from wheresplat_cli.progress import progress_display
from wheresplat_cli.summary import error_text
from wheresplat_cli.terminal import show, show_json, show_rows

Item = TypeVar("Item")
Outcome = Result | InputError


def localize_each(
    localizer: Localizer,
    items: Sequence[Item],
    localize: Callable[[Item], Result],
    report: Callable[[Item, Outcome], None],
) -> list[Outcome]:
    """Each outcome is reported as soon as it is known."""
    outcomes: list[Outcome] = []
    with progress_display() as progress:
        progress("Localizing", 0, len(items))
        if len(items) > 1:  # or the first photo's timings would include loading the kernels
            localizer.warm_up()
        for item in items:
            try:
                outcomes.append(localize(item))
            except InputError as error:
                outcomes.append(error)
            report(item, outcomes[-1])
            progress("Localizing", len(outcomes), len(items))
    return outcomes


def reply(name: str, outcome: Outcome, client: Client) -> dict[str, Any]:
    if isinstance(outcome, InputError):
        return {"image": name, "status": "error", "message": str(outcome)}
    return {"image": name, **client.reply(outcome)}


def reply_text(name: str, outcome: Outcome, client: Client) -> str:
    if isinstance(outcome, InputError):
        return f"{name}  error: {outcome}"
    if isinstance(outcome, NotLocalized):
        return f"{name}  not localized ({outcome.reason}): {outcome.message}"
    fields = client.reply(outcome)
    parts = [name, _placement_text(fields)]
    if earth := fields.get("earth"):
        parts.append(f"{earth_text(earth)}, heading {earth['heading']:.1f}")
    if tracking := fields.get("map_from_tracking"):
        parts.append(f"map_from_tracking {_placement_text(tracking)}")
    parts += [f"anchor {point_text(anchor)}" for anchor in fields.get("anchors", ())]
    if outcome.camera_source == "estimated":
        parts.append(f"estimated focal length {outcome.camera.focal.mean():.1f} px")
    return "  ".join([*parts, _effort(outcome)])


def point_text(point: dict[str, Any]) -> str:
    return "{x:.4f} {y:.4f} {z:.4f}".format(**point)


def earth_text(place: dict[str, Any]) -> str:
    return "earth {latitude:.8f} {longitude:.8f} {height:.2f} m".format(**place)


def _placement_text(fields: dict[str, Any]) -> str:
    orientation = "{x:.5f} {y:.5f} {z:.5f} {w:.5f}".format(**fields["orientation"])
    return f"position {point_text(fields['position'])}  orientation xyzw {orientation}"


def show_evaluation(
    localizer: Localizer, queries: list[KnownQuery], as_json: bool = False
) -> list[Outcome]:
    """Localize the queries, and print each one's true error and then the totals."""

    def report(query: KnownQuery, outcome: Outcome) -> None:
        if not as_json:
            show(_true_error_text(query, outcome))

    outcomes = localize_each(
        localizer, queries, lambda query: localizer.localize(query.path, query.camera), report
    )
    results = [None if isinstance(outcome, InputError) else outcome for outcome in outcomes]
    if not any(results):
        raise InputError(f"none of the queries could be used: {outcomes[0]}")
    totals = score(queries, results) | _fidelity(localizer, queries, results)
    if as_json:
        show_json({**totals, "units": localizer.map.units})
    else:
        show()
        show_rows(_total_rows(totals, localizer.map.units))
    return outcomes


def _fidelity(
    localizer: Localizer, queries: list[KnownQuery], results: list[Result | None]
) -> dict[str, float | None]:
    """Of renders at the true poses, for the readable photos whose camera is known or was found."""
    judge, found = ImageMetrics(localizer.map, localizer.device), []
    for query, result in zip(queries, results, strict=True):
        camera = query.camera or (result.camera if isinstance(result, Localized) else None)
        if result and camera:
            found.append(judge.compare(query.path, camera, query.cam_from_world))
    return mean_fidelity(found)


def _true_error_text(query: KnownQuery, outcome: Outcome) -> str:
    if not isinstance(outcome, Localized):
        return reply_text(query.name, outcome, Client())
    pose, truth = outcome.cam_from_world, query.cam_from_world
    error = error_text(pose.distance_to(truth), pose.degrees_to(truth), outcome.map.units)
    return f"{query.name}  off by {error}  {_effort(outcome)}"


def _effort(result: Localized) -> str:
    return f"({result.inliers} inliers, {result.timings_ms['total']:.0f} ms)"


def _total_rows(totals: dict[str, Any], units: str) -> dict[str, str]:
    failures = {"wrong": totals["wrong"], **totals["refused"], "unreadable": totals["unreadable"]}
    median = "none: half or more were not localized"
    if totals["median_cm"] is not None:
        median = error_text(totals["median_cm"] / 100, totals["median_deg"], units)
    near, far = ("1 cm", "5 cm") if units == "metres" else ("0.01 units", "0.05 units")
    render = "none: no mapping photo saw these views"
    if totals["psnr_db"] is not None:
        render = "PSNR {psnr_db:.1f} dB, SSIM {ssim:.3f}, on the {seen_share:.0%} of pixels mapped"
        render = render.format(**totals)
    stages = dict(totals["median_ms"])
    return {
        "Localized": f"{totals['answered']} of {totals['queries']}",
        "Failures": ", ".join(f"{count} {kind}" for kind, count in failures.items()),
        "Median error": median,
        "Recall": f"{totals['recall_1cm_1deg']:.1%} within {near} and 1 degree, "
        f"{totals['recall_5cm_5deg']:.1%} within {far} and 5 degrees",
        "Render": render,
        "Median time": f"{stages.pop('total'):.0f} ms "
        f"({', '.join(f'{stage} {ms:.0f}' for stage, ms in stages.items())})",
    }
