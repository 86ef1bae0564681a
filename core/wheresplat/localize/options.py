"""The choices that each stage of a query makes. The defaults suit every scene."""

from dataclasses import dataclass
from enum import Enum

from wheresplat.splats.culling import ALL_UP_TO


class Source(Enum):
    """Of the descriptors that keypoints are matched with."""

    PHOTOS = "the landmarks, as the mapping photos show them"
    RENDERS = "the landmarks, as renders from other places show them"
    FIELD = "the Gaussians, which also cover surfaces that have no landmark"


@dataclass(frozen=True, kw_only=True)
class MatchingOptions:
    pixels_per_keypoint: int = 300  # of the picture at full size
    direct_up_to: int = 80_000  # descriptors; with more, keypoints first vote for keyframes
    voted_on: int = 500_000  # descriptors; with more, the vote is on only a part of them
    by_marker: bool = True  # whether markers choose the Gaussians whose descriptors are indexed


@dataclass(frozen=True, kw_only=True)
class PoseOptions:
    inlier_px: float = 4.0  # for features at full size


@dataclass(frozen=True, kw_only=True)
class RefinementOptions:
    pixels_per_patch: int = 300
    min_correlation: float = 0.8  # of a patch that counts as found
    min_score: float = 0.15  # likewise, of one that is sought by its orientations
    render: bool = True  # whether renders of the splat are used, in any way
    unculled_up_to: int = ALL_UP_TO  # Gaussians


@dataclass(frozen=True, kw_only=True)
class VerificationOptions:
    min_confidence: float = 0.8  # of a pose that grey levels leave in doubt


@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    first_scale: float = 0.6  # of the picture, for the first attempt's features
    close_up_scale: float = 0.35  # likewise, for a photo from a third of the mapping distance
    rolls: tuple[float, ...] = (45, 315, 90, 270, 180, 135, 225)  # degrees; XFeat bears about 25
    field: bool = True  # whether the descriptor field is tried where landmarks fail


@dataclass(frozen=True, kw_only=True)
class LocalizeOptions:
    matching: MatchingOptions = MatchingOptions()
    pose: PoseOptions = PoseOptions()
    refinement: RefinementOptions = RefinementOptions()
    verification: VerificationOptions = VerificationOptions()
    policy: PolicyOptions = PolicyOptions()
