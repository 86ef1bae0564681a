"""Localizing many photos, where one bad photo must not stop the rest."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wheresplat import InputError, Localized, Localizer
from wheresplat.evaluation.image_metrics import ImageMetrics, mean_fidelity
from wheresplat.evaluation.poses import KnownQuery, score
from wheresplat.localize.result import Result
from wheresplat_cli.progress import progress_display
from wheresplat_cli.replies import effort_text, reply_of, reply_text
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
    metrics, found = ImageMetrics(localizer.map, localizer.device), []
    for query, result in zip(queries, results, strict=True):
        camera = query.camera or (result.camera if isinstance(result, Localized) else None)
        if result and camera:
            found.append(metrics.compare(query.path, camera, query.cam_from_world))
    return mean_fidelity(found)


def _true_error_text(query: KnownQuery, outcome: Outcome) -> str:
    if not isinstance(outcome, Localized):
        return reply_text(query.name, reply_of(outcome))
    pose, truth = outcome.cam_from_world, query.cam_from_world
    error = error_text(pose.distance_to(truth), pose.degrees_to(truth), outcome.map.units)
    return f"{query.name}  off by {error}  {effort_text(outcome.to_dict())}"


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
