"""Which attempts a photo gets. An easy one takes a single attempt, and a hopeless one few."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from wheresplat.localize.attempt import confirm, run
from wheresplat.localize.challenges import challenge
from wheresplat.localize.engine import Engine
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.hints import Previous
from wheresplat.localize.options import PolicyOptions
from wheresplat.localize.query import Query, Upload
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.quality import is_blank

Found = dict[str, Findings]  # by the name of the map
# The maps that are worth an attempt, given what has been found. It is asked for one at a time.
Shortlist = Callable[[Attempt, Found], Iterable[str]]

DENSE = 4.0  # times the usual keypoints: a photo may overlap the map only where they are weakest
GLANCE_SCALE, GLANCE_SHARE = 0.75, 0.3
GLANCE_INLIERS, CHANCE_INLIERS = 13, 22
UPRIGHT_INLIERS = 120
CONTENDER_SHARE = 0.5  # of the best map's inliers


def search(
    upload: Upload,
    engines: Callable[[str], Engine],
    shortlist: Shortlist,
    found: Found,
    options: PolicyOptions,
    watch: Stopwatch,
) -> Found:
    """Every pose that the photo bears out, in each map that was tried."""
    found = dict(found)
    for attempt in _attempts(options, found.values()):
        for name in shortlist(attempt, found):
            engine = engines(name)
            if not (attempt.roll and engine.site.extractor.rotation_invariant):
                earlier = found.get(name) or Findings(engine.query(upload))
                found[name] = run(engine, attempt, earlier, watch)
    first, *others = ranked(found)
    found[first] = best = challenge(engines(first), upload, found[first], watch)
    if best.lead.on_field:  # no other map has had that chance yet, and one may look the same
        for name in others:
            if found[name].most_inliers > CONTENDER_SHARE * best.most_inliers:
                found[name] = challenge(engines(name), upload, found[name], watch)
    return found


def search_one(engine: Engine, upload: Upload, query: Query, watch: Stopwatch) -> Findings:
    if is_blank(query.picture):
        return Findings(query)
    found, options = {"": Findings(query)}, engine.options.policy
    return search(upload, lambda _: engine, lambda *_: [""], found, options, watch)[""]


def track(engine: Engine, query: Query, previous: Previous, watch: Stopwatch) -> Findings:
    """No rival or other camera is sought, so only a pose that is beyond doubt is kept."""
    sent = previous.camera
    if sent and (sent.width, sent.height) != (query.camera.width, query.camera.height):
        sent = None
    found = confirm(engine, query, query.estimate(engine.map.to_map(previous.cam_from_world), sent))
    watch.lap("refine")
    if not (found and found.clear and found.focal_fits):
        return Findings(query)
    return Findings(query, (replace(found, inliers=int(found.confirmed.sum())),))


def ranked(found: Found) -> list[str]:
    """The best map first."""
    return sorted(found, key=lambda name: (-found[name].support, -found[name].most_inliers))


def _attempts(options: PolicyOptions, found: Collection[Findings]) -> Iterator[Attempt]:
    """`found` is a live view of what the earlier ones led to."""

    def settled() -> bool:
        return any(findings.good and findings.candidates[0].well_determined for findings in found)

    def inliers() -> int:
        return max((findings.most_inliers for findings in found), default=0)

    yield Attempt(options.first_scale)
    if not settled():
        yield Attempt()
    for roll in options.rolls:
        if settled() or inliers() > UPRIGHT_INLIERS:
            break
        yield Attempt(GLANCE_SCALE, roll, GLANCE_SHARE, floor=GLANCE_INLIERS)
        if not settled() and any(findings.latest_inliers for findings in found):
            yield Attempt(roll=roll)
    if inliers() > CHANCE_INLIERS and not any(findings.candidates for findings in found):
        yield Attempt(density=DENSE)
