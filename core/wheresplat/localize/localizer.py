"""A photo in, a pose or a reason out."""

from dataclasses import replace

import numpy as np
import torch

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.devices import choose_device
from wheresplat.features.turning import upright_turn
from wheresplat.geometry import Camera, Pose
from wheresplat.localize.hints import Numbers, Prior, read_gravity, read_prior
from wheresplat.localize.quality import flaw, is_blank
from wheresplat.localize.query import Image, Query, load_mask, load_photo, make_query
from wheresplat.localize.result import Localized, MapIdentity, NotLocalized, Reason, Result
from wheresplat.localize.search import Findings, Searcher
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verify import FOCAL_DEVIATIONS, FOCAL_TOLERANCE, Candidate
from wheresplat.maps import Map
from wheresplat.photos import Photo
from wheresplat.splats import render

RIVAL_RATIO = 0.5  # of the best candidate's support: a rival with more makes the photo ambiguous
PRIOR_RATIO = 0.7  # a prior may choose among candidates this near to the best, but no worse one
RECALIBRATION_INLIERS = 30  # so many that lead to no pose cast doubt on the given camera


class Localizer:
    """Localizes photos in one map. It keeps no state between queries, and is thread-safe."""

    def __init__(self, site: Map, *, device: str = "auto") -> None:
        self.map, self.device = site, choose_device(device)
        self._searcher = Searcher(site, self.device)
        cameras = [keyframe.camera for keyframe in site.keyframes]
        self._area = int(np.median([camera.width * camera.height for camera in cameras]))
        self._focal = float(np.median([camera.focal for camera in cameras]))

    @property
    def search_backend(self) -> str:
        """`faiss-cpu`, `faiss-gpu` or `torch`."""
        return self._searcher.index.backend

    @torch.inference_mode()
    def localize(
        self,
        image: Image,
        camera: Camera | str | None = None,
        *,
        prior: Numbers | None = None,
        gravity: Numbers | None = None,
        mask: Image | Mask | None = None,
    ) -> Result:
        """Localize an encoded photo, a file, or an RGB or grey array. Bad input raises InputError.

        camera: estimated from the photo if not given.
        prior: x, y, z and a radius, in the map's units, within which the camera is known to be.
        gravity: the direction of down in the camera's frame, which saves searching for the roll.
        mask: of the photo's shape, at any size; what is black or False in it is ignored.
        """
        watch = Stopwatch()
        camera = Camera.parse(camera) if isinstance(camera, str) else camera
        ball = None if prior is None else read_prior(prior)
        down = None if gravity is None else read_gravity(gravity)
        valid = None if mask is None else load_mask(mask)
        photo = load_photo(image, self._area)
        query = self._query(photo, camera, down, valid)
        watch.lap("decode")

        findings = Findings() if is_blank(query.picture) else self._searcher.search(query, watch)
        if query.calibrated and _doubts_camera(findings):
            unknown = self._query(photo, None, down, valid)
            refound = self._searcher.search(unknown, watch, [findings.turn])
            if refound.candidates and _other_focal(unknown, refound.candidates[0], query.camera):
                query, findings = unknown, refound
        result = self._decide(query, findings, ball, watch)
        return replace(result, timings_ms=watch.read_ms())

    @torch.inference_mode()
    def render(self, camera: Camera, cam_from_world: Pose) -> Pixels:
        """The map as RGB, from a pose in the user's frame, without the camera's distortion."""
        pinhole = Camera.pinhole(
            camera.width, camera.height, *camera.focal, *camera.principal_point
        )
        cam_from_map = self.map.world_from_map.inverse().move_camera(cam_from_world)
        colour = render(self._searcher.refiner.gaussians, pinhole, cam_from_map).colour
        return (255 * colour.clamp(0, 1)).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()

    def warm_up(self) -> None:
        """Localize a keyframe, so that kernels are compiled before the first real query."""
        keyframe = self.map.keyframes[len(self.map.keyframes) // 2]
        self.localize(keyframe.jpeg, keyframe.camera)

    def _query(
        self, photo: Photo, camera: Camera | None, down: Floats | None, valid: Mask | None
    ) -> Query:
        query = make_query(photo, camera, valid, self._area, self._focal)
        return query if down is None else replace(query, upright_degrees=upright_turn(down))

    def _decide(
        self, query: Query, findings: Findings, prior: Prior | None, watch: Stopwatch
    ) -> Result:
        candidates = findings.candidates
        if not candidates:
            if problem := flaw(query.picture):
                return NotLocalized(Reason.POOR_IMAGE, problem)
            return NotLocalized(Reason.UNKNOWN_PLACE, "The photo shows no place in this map.")
        if self._searcher.is_mirrored(query, findings, watch):
            message = "The photo fits the map better when flipped. Send it unmirrored."
            return NotLocalized(Reason.UNKNOWN_PLACE, message)
        if prior:
            inside = [c for c in candidates if prior.holds(self._in_world(c).centre)]
            if not inside or inside[0].support < PRIOR_RATIO * candidates[0].support:
                message = "The photo shows a place outside the prior's radius."
                return NotLocalized(Reason.UNKNOWN_PLACE, message)
            candidates = inside
        best = candidates[0]
        close = [c for c in candidates if c.support > RIVAL_RATIO * best.support]
        if len(close) > 1:
            message = "The photo fits several places. Send a position prior, or another view."
            return NotLocalized(Reason.AMBIGUOUS, message, tuple(map(self._in_world, close)))
        if not best.focal_fits:
            message = "The camera's focal length does not fit the photo. Check the calibration."
            return NotLocalized(Reason.WEAK_GEOMETRY, message)
        if not best.well_determined:
            message = "What was recognized is too small, flat or distant to fix a pose. "
            advice = "Show more of the place" + (
                "." if query.calibrated else ", or send the camera."
            )
            return NotLocalized(Reason.WEAK_GEOMETRY, message + advice)
        return self._localized(query, best)

    def _localized(self, query: Query, best: Candidate) -> Localized:
        site, points = self.map, best.points[best.confirmed]
        camera = query.camera if query.calibrated else query.sent_camera(best.estimate.camera)
        return Localized(
            map=MapIdentity(site.name, site.version, site.units),
            cam_from_world=self._in_world(best),
            covariance=site.world_from_map.move_covariance(best.covariance),
            inliers=best.inliers,
            refined=best.refined,
            camera=camera,
            camera_source="request" if query.calibrated else "estimated",
            unrefined_cam_from_world=site.world_from_map.move_camera(best.first.cam_from_map),
            match_pixels=camera.project(best.estimate.cam_from_map.apply(points)),
            match_points=site.world_from_map.apply(points),
            earth=site.earth,
        )

    def _in_world(self, candidate: Candidate) -> Pose:
        return self.map.world_from_map.move_camera(candidate.estimate.cam_from_map)


def _doubts_camera(findings: Findings) -> bool:
    if not findings.candidates:
        return findings.most_inliers >= RECALIBRATION_INLIERS
    return not (findings.candidates[0].focal_fits and findings.candidates[0].good)


def _other_focal(unknown: Query, found: Candidate, given: Camera) -> bool:
    ratio = unknown.sent_camera(found.estimate.camera).focal.mean() / given.focal.mean()
    return bool(abs(np.log(ratio)) > max(FOCAL_TOLERANCE, FOCAL_DEVIATIONS * found.focal_deviation))
