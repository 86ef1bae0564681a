"""Shift, turn and take out a room's free-standing furniture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat_mapping.synthetic.solid import Solid

_REMOVED_SHARE, _MOVED_SHARE = 0.2, 0.6  # of the pieces
_SHIFT = 0.2, 0.6  # metres
_MAX_YAW = 0.5  # radians
_TRIES = 50  # to find a piece free floor; it then stays where it is


def rearrange(rng: np.random.Generator, solids: Sequence[Solid], size: Floats) -> dict[int, Solid]:
    """The solids that remain, in their new places, by their index in `solids`."""
    fixed: dict[int, Solid] = {}
    pieces: dict[int, dict[int, Solid]] = {}
    for i, solid in enumerate(solids):
        (fixed if solid.piece is None else pieces.setdefault(solid.piece, {}))[i] = solid
    shuffled = [pieces[number] for number in rng.permutation(list(pieces))]
    kept = shuffled[round(_REMOVED_SHARE * len(pieces)) :]
    for k in range(round(_MOVED_SHARE * len(pieces))):
        others = np.array([_footprint(piece) for piece in kept[:k] + kept[k + 1 :]])
        tries = (_nudged(rng, kept[k]) for _ in range(_TRIES))
        kept[k] = next((new for new in tries if _is_free(_footprint(new), others, size)), kept[k])
    return fixed | {i: solid for piece in kept for i, solid in piece.items()}


def _nudged(rng: np.random.Generator, piece: dict[int, Solid]) -> dict[int, Solid]:
    yaw, heading = rng.uniform([-_MAX_YAW, 0], [_MAX_YAW, 2 * np.pi])
    shift = rng.uniform(*_SHIFT) * np.array([np.cos(heading), np.sin(heading), 0])
    rotation = Rotation.from_euler("z", yaw).as_matrix()
    pivot = np.append(_footprint(piece).mean(0), 0)
    motion = Pose(rotation, pivot + shift - rotation @ pivot)
    return {i: replace(s, world_from_solid=motion @ s.world_from_solid) for i, s in piece.items()}


def _footprint(piece: dict[int, Solid]) -> Floats:
    """(2, 2) the lowest x and y, and the highest."""
    centres = np.array([s.world_from_solid.translation for s in piece.values()])
    reach = np.array([np.abs(s.world_from_solid.rotation) @ s.half for s in piece.values()])
    return np.array([(centres - reach).min(0)[:2], (centres + reach).max(0)[:2]])


def _is_free(footprint: Floats, others: Floats, size: Floats) -> bool:
    collides = ((footprint[0] < others[:, 1]) & (footprint[1] > others[:, 0])).all(1)
    return bool((np.abs(footprint) < size[:2] / 2).all() and not collides.any())
