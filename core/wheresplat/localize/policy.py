"""Which attempts a photo gets. An easy one takes a single attempt, and a hopeless one few."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from wheresplat.localize.attempt import run
from wheresplat.localize.challenges import challenge, doubts_camera
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import sketch
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.hints import Previous
from wheresplat.localize.options import PolicyOptions, Source
from wheresplat.localize.query import Query, Upload
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.quality import is_blank

Found = dict[str, Findings]  # by the name of the map
# The maps that are worth an attempt, given what has been found. It is asked for one at a time.
Shortlist = Callable[[Attempt, Found], Iterable[str]]

DIAGONAL_SHARE = 0.2  # of the picture, at a diagonal roll, which cuts its corners off in any case
CHANCE_INLIERS = 22  # that a photo of another place seldom exceeds
UPRIGHT_INLIERS = 120  # so many are found only at about the right roll and scale


def search(
    upload: Upload,
    engines: Callable[[str], Engine],
    shortlist: Shortlist,
    found: Found,
    options: PolicyOptions,
    watch: Stopwatch,
) -> tuple[str, Found]:
    """The best map, which alone may answer, and every pose that the photo bears out in each."""
    found = dict(found)
    for attempt in _attempts(options, found.values()):
        found.update({name: replace(each, latest_inliers=0) for name, each in found.items()})
        for name in shortlist(attempt, found):
            engine = engines(name)
            needless = attempt.roll and engine.site.extractor.rotation_invariant
            if not needless and attempt.source in (Source.PHOTOS, *engine.splat_indexes):
                earlier = found.get(name) or Findings(engine.query(upload))
                found[name] = run(engine, attempt, earlier, watch)
    first = _ranked(found)[0]
    found[first] = challenge(engines(first), upload, found[first], watch)
    return first, found


def search_one(engine: Engine, upload: Upload, query: Query, watch: Stopwatch) -> Findings:
    if is_blank(query.picture):
        return Findings(query)
    found, options = {"": Findings(query)}, engine.options.policy
    return search(upload, lambda _: engine, lambda *_: [""], found, options, watch)[1][""]


def track(engine: Engine, query: Query, previous: Previous, watch: Stopwatch) -> Findings:
    """No rival or other camera is sought, so only a pose that is beyond doubt is kept."""
    sent = previous.camera
    if sent and (sent.width, sent.height) != (query.camera.width, query.camera.height):
        sent = None
    pose = engine.map.to_map(previous.cam_from_world)
    found, tracked = Findings(query), sketch(engine, query, query.estimate(pose, sent))
    if tracked and tracked.clear:
        found = Findings(query, (replace(tracked, inliers=int(tracked.confirmed.sum())),))
    found = Findings(query) if doubts_camera(engine, found) else found
    watch.lap("refine")
    return found


def _ranked(found: Found) -> list[str]:
    """The best map first."""
    return sorted(found, key=lambda name: (-found[name].support, -found[name].most_inliers))


def _attempts(options: PolicyOptions, found: Collection[Findings]) -> Iterator[Attempt]:
    """`found` is a live view of what the earlier ones led to."""

    def settled() -> bool:
        return any(findings.good and findings.candidates[0].well_determined for findings in found)

    def sure() -> bool:
        best = (candidate for findings in found for candidate in findings.candidates[:1])
        return any(candidate.well_determined and not candidate.marginal for candidate in best)

    def inliers() -> int:
        return max((findings.most_inliers for findings in found), default=0)

    yield Attempt(options.first_scale, thorough=False)
    if not settled():
        yield Attempt()
    if inliers() <= UPRIGHT_INLIERS and not any(findings.candidates for findings in found):
        yield Attempt(options.close_up_scale)
    for roll in options.rolls:
        if sure() or inliers() > UPRIGHT_INLIERS:
            break
        yield (
            Attempt(roll=roll, share=DIAGONAL_SHARE, thorough=False)
            if roll % 90
            else Attempt(options.first_scale, roll, thorough=False)
        )
        if not settled() and any(findings.latest_inliers > CHANCE_INLIERS for findings in found):
            yield Attempt(roll=roll)
    for source in Source.RENDERS, Source.FIELD:
        if not sure():
            yield Attempt(source=source)
