"""Finding the landmarks that keypoints look like.

In a large map most keypoints have a closer look-alike elsewhere than their own landmark. So they
first vote for keyframes, and are then matched only with what the winners saw.
"""

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Ints
from wheresplat.maps.covisibility import Covisibility, Lists
from wheresplat.maps.index import DescriptorIndex, make_index, train_lists
from wheresplat.maps.parts import Landmarks

MAX_STRIDE = 4  # between the descriptors that are voted on
VOTERS = 800  # keypoints
SHORTLIST = 5  # keyframes
MIN_VOTE_SHARE = 0.12  # of the winner's; well under the share of inliers that makes a rival


class LandmarkIndex:
    def __init__(
        self, landmarks: Landmarks, device: torch.device, direct_up_to: int, voted_on: int
    ) -> None:
        """Past `direct_up_to` descriptors there is a vote; past `voted_on`, on a part of them."""
        self._landmarks, self._device, count = landmarks, device, len(landmarks.owners)
        stride = min(1 + count // voted_on, MAX_STRIDE)
        self.whole = make_index(np.ascontiguousarray(landmarks.descriptors[::stride]), device)
        self.owners = landmarks.owners[::stride].astype(np.int32)  # of the whole's rows
        self.votes = count > direct_up_to
        if self.votes:
            self._rows = Lists.of(landmarks.owners, np.arange(count), len(landmarks.normals))
            self._lists = train_lists(landmarks.descriptors)

    def shortlist(
        self, queries: Tensor, count: int, seen: Covisibility
    ) -> tuple[DescriptorIndex, Ints]:
        """The index of what the winners of the vote saw, and the landmark of each of its rows."""
        voters = queries[:: 1 + len(queries) // (2 * VOTERS)][:VOTERS]
        found = self.whole.search(voters, count)[1]
        keyframes = _elect(np.where(found >= 0, self.owners[found], -1), seen)
        if not len(keyframes):
            return self.whole, self.owners
        rows = self._rows.union(seen.landmarks.union(keyframes))
        descriptors = self._landmarks.descriptors.take(rows, 0)
        index = make_index(descriptors, self._device, self._lists)
        return index, self._landmarks.owners[rows].astype(np.int32)


def _elect(landmarks: Ints, seen: Covisibility) -> Ints:
    """Greedily, the keyframes that saw most of the (N, count) landmarks that no earlier one saw.

    So the next winner is not the first one's neighbour, but shows the rest of the view, or another
    place that looks the same.
    """
    # A landmark votes once, by its best rank: a repeated texture sends many keypoints to one.
    distinct, first = np.unique(landmarks.T, return_index=True)
    weights = 1 / (1 + first[distinct >= 0] // max(1, len(landmarks)))
    voters, rows = seen.keyframes.locate(distinct[distinct >= 0])
    keyframes, slots = np.unique(seen.keyframes.values[rows], return_inverse=True)
    winners, needed = [], 0.0
    for _ in range(SHORTLIST):
        votes = np.bincount(slots, weights[voters], minlength=1)
        if votes.max() <= needed:
            break
        winners.append(votes.argmax())
        weights[voters[slots == winners[-1]]] = 0
        needed = max(needed, MIN_VOTE_SHARE * votes.max())
    return np.asarray(keyframes[np.array(winners, int)])
