"""Finding which of many maps a photo belongs to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Mask
from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.localize.attempt import view_for
from wheresplat.localize.decide import decide
from wheresplat.localize.engine import Engine
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.hints import Numbers
from wheresplat.localize.localizer import Localizer
from wheresplat.localize.policy import Found, search
from wheresplat.localize.query import Image, Query, Scale, Upload, make_query
from wheresplat.localize.result import NotLocalized, Reason, Result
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
    upload = Upload.read(image, camera, gravity, mask, max(areas))
    query = make_query(upload, int(np.clip(upload.photo.pixels.size, min(areas), max(areas))))
    watch.lap("decode")

    def engines(name: str) -> Engine:
        return open(name).engine

    def shortlist(attempt: Attempt, found: Found) -> Iterator[str]:
        for votes in _retrieval_votes(signatures, engines, query, attempt):
            for name in sorted(votes, key=lambda name: -votes[name])[:TRIED_MAPS]:
                settled = any(findings.good for findings in found.values())
                if not settled or votes[name] >= RUNNER_UP_SHARE * max(votes.values()):
                    yield name

    any_map = engines(next(iter(signatures)))
    if is_blank(query.picture):
        return replace(decide(any_map.map, Findings(query)), timings_ms=watch.read_ms())
    best, found = search(upload, engines, shortlist, {}, any_map.options.policy, watch)
    result = decide(engines(best).map, found[best])
    marginal = any(candidate.marginal for candidate in found[best].candidates[:1])
    close = [
        name
        for name, each in found.items()
        if _as_likely(each, found[best]) or (marginal and each.doubtful)
    ]
    if len(close) > 1 and not found[best].mirrored:
        message = f"The photo fits several maps: {', '.join(sorted(close))}. Name one."
        result = NotLocalized(Reason.AMBIGUOUS, message)
    return replace(result, timings_ms=watch.read_ms())


def _as_likely(other: Findings, best: Findings) -> bool:
    if not other.candidates:
        return False
    ratio = max(other.support / best.support, other.candidates[0].against(best.candidates[0]))
    return ratio > AMBIGUOUS_RATIO


def _retrieval_votes(
    signatures: Mapping[str, Signature],
    engines: Callable[[str], Engine],
    query: Query,
    attempt: Attempt,
) -> Iterator[dict[str, int]]:
    """For each kind of features, the votes that the photo's give the maps of that kind."""
    for kind in sorted({signature.features for signature in signatures.values()}, reverse=True):
        names = [name for name, signature in signatures.items() if signature.features == kind]
        engine = engines(names[0])
        if attempt.roll and engine.site.extractor.rotation_invariant:
            continue
        view = view_for(engine, query, attempt)[0]
        voters = engine.site.extractor(view.grey, VOTERS).descriptors.cpu()
        likeness = torch.stack(
            [(voters @ signatures[name].descriptors.T).amax(1) for name in names]
        )
        counts = (likeness == likeness.amax(0)).sum(1).tolist()  # copies of a map share a vote
        yield dict(zip(names, counts, strict=True))
