"""Finding which of many maps a photo belongs to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Mask
from wheresplat.errors import InputError
from wheresplat.features import Features
from wheresplat.geometry import Camera
from wheresplat.localize.decide import decide
from wheresplat.localize.findings import Findings
from wheresplat.localize.hints import Numbers
from wheresplat.localize.localizer import Localizer
from wheresplat.localize.matching.matches import detect
from wheresplat.localize.query import Image, Query, Request, Scale, make_query
from wheresplat.localize.result import NotLocalized, Reason, Result
from wheresplat.localize.search import TURNS
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.quality import is_blank
from wheresplat.maps.map import Map

SIGNATURE_VALUES = 240_000  # float32s
VOTERS = 300  # the strongest keypoints
TRIED_MAPS = 3
RUNNER_UP_SHARE = 0.5  # of the winner's votes: a map with more is tried even after a success
AMBIGUOUS_RATIO = 0.8  # of the best map's support


@dataclass(frozen=True, eq=False)
class Signature:
    """Enough of a map to tell whether it is worth opening."""

    features: str
    area: int  # px^2, of its typical keyframe
    descriptors: Tensor  # a sample

    @staticmethod
    def of(site: Map) -> "Signature":
        descriptors = site.landmarks.descriptors
        count = min(len(descriptors), SIGNATURE_VALUES // descriptors.shape[1])
        rows = np.linspace(0, len(descriptors) - 1, count).astype(int)
        return Signature(site.features, Scale.of(site).area, torch.from_numpy(descriptors[rows]))


@torch.inference_mode()
def localize_among(
    signatures: Mapping[str, Signature],
    open: Callable[[str], Localizer],
    image: Image,
    camera: Camera | str | None = None,
    *,
    gravity: Numbers | None = None,
    mask: Image | Mask | None = None,
) -> Result:
    """As `Localizer.localize`, in whichever map fits. Only the likely maps are opened."""
    if not signatures:
        raise InputError("there is no map to search")
    watch = Stopwatch()
    areas = [signature.area for signature in signatures.values()]
    request = Request.read(image, camera, gravity, mask, max(areas))
    area = int(np.clip(request.photo.pixels.size, min(areas), max(areas)))
    query = make_query(request, area)
    watch.lap("decode")

    found: dict[str, Findings] = {}
    for turn, features, votes in _ballots(signatures, open, query, watch):
        for name in sorted(votes, key=lambda name: -votes[name])[:TRIED_MAPS]:
            settled = any(findings.good for findings in found.values())
            if settled and votes[name] < RUNNER_UP_SHARE * max(votes.values()):
                break
            searcher = open(name).searcher
            if name not in found:
                found[name] = Findings(searcher.query(request))
            pixels = found[name].query.picture.camera.project(
                query.picture.camera.unproject(features.pixels)
            )
            searcher.attempt(found[name], replace(features, pixels=pixels), turn, watch)
        if any(findings.good for findings in found.values()):
            break

    def merit(name: str) -> tuple[float, int]:
        return max((c.support for c in found[name].candidates), default=0), found[name].most_inliers

    best = max(found, key=merit, default=next(iter(signatures)))
    searcher = open(best).searcher
    findings = searcher.challenge(request, found.get(best, Findings(query)), watch)
    result = decide(searcher.map, findings)
    if findings.on_field:  # no map has had that chance yet, and another may look the same
        least = RUNNER_UP_SHARE * found[best].most_inliers
        for name in [n for n in found if n != best and found[n].most_inliers > least]:
            found[name] = open(name).searcher.challenge(request, found[name], watch)
        found[best] = findings
    close = [name for name in found if merit(name)[0] > AMBIGUOUS_RATIO * merit(best)[0]]
    if len(close) > 1 and not findings.mirrored:
        message = f"The photo fits several maps: {', '.join(sorted(close))}. Name one."
        result = NotLocalized(Reason.AMBIGUOUS, message)
    return replace(result, timings_ms=watch.read_ms())


def _ballots(
    signatures: Mapping[str, Signature],
    open: Callable[[str], Localizer],
    query: Query,
    watch: Stopwatch,
) -> Iterator[tuple[float, Features, dict[str, int]]]:
    """For each turn and kind of features: those features, and the votes that they give each map."""
    if is_blank(query.picture):
        return
    kinds = sorted({signature.features for signature in signatures.values()}, reverse=True)
    for turn in TURNS:
        for kind in kinds:
            names = [name for name, signature in signatures.items() if signature.features == kind]
            extractor = open(names[0]).searcher.extractor
            if turn and extractor.rotation_invariant:
                continue
            features = detect(query.picture, extractor, (query.upright_degrees + turn) % 360)
            watch.lap("features")
            voters = features.descriptors[:VOTERS].cpu()
            likeness = torch.stack(
                [(voters @ signatures[name].descriptors.T).amax(1) for name in names]
            )
            counts = (likeness == likeness.amax(0)).sum(1).tolist()  # copies of a map share a vote
            yield turn, features, dict(zip(names, counts, strict=True))
