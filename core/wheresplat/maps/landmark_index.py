"""Finding the landmarks that keypoints look like.

In a large map most keypoints have a closer look-alike elsewhere than their own landmark. So they
first vote for keyframes, and are then matched only with what the winners saw.
"""

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.maps.covisibility import Covisibility, Lists
from wheresplat.maps.index import DescriptorIndex, train_lists
from wheresplat.maps.parts import Landmarks

DIRECT_UP_TO = 80_000  # descriptors
VOTED_ON, MAX_STRIDE = 500_000, 4  # descriptors; past so many, the vote is on only a part of them
VOTERS = 800  # keypoints
SHORTLIST = 5  # keyframes
MIN_VOTE_SHARE = 0.12  # of the winner's; well under the share of inliers that makes a rival


class LandmarkIndex:
    def __init__(self, landmarks: Landmarks, device: torch.device) -> None:
        self._landmarks, self._device, count = landmarks, device, len(landmarks.owners)
        stride = min(1 + count // VOTED_ON, MAX_STRIDE)
        self._index = DescriptorIndex(np.ascontiguousarray(landmarks.descriptors[::stride]), device)
        self._owners, self.backend = landmarks.owners[::stride], self._index.backend
        self._rows = None  # of each landmark's descriptors
        if count > DIRECT_UP_TO:
            self._rows = Lists.of(landmarks.owners, np.arange(count), len(landmarks.normals))
            self._lists = train_lists(landmarks.descriptors)

    def search(self, queries: Tensor, count: int, seen: Covisibility) -> tuple[Floats, Ints]:
        """(N, count) cosine similarities, best first, and their landmarks; -1 for none, which
        also stands for a landmark that no keyframe sees."""
        index, owners = self._index, self._owners
        if self._rows is not None:
            voters = queries[:: 1 + len(queries) // (2 * VOTERS)][:VOTERS]
            keyframes = _elect(_search(index, owners, voters, count, seen)[1], seen)
            if len(keyframes):
                rows = self._rows.union(seen.landmarks.union(keyframes))
                descriptors = self._landmarks.descriptors.take(rows, 0)
                index = DescriptorIndex(descriptors, self._device, self._lists)
                owners = self._landmarks.owners[rows]
        return _search(index, owners, queries, count, seen)


def _search(
    index: DescriptorIndex, owners: Ints, queries: Tensor, count: int, seen: Covisibility
) -> tuple[Floats, Ints]:
    similarities, rows = index.search(queries, count)
    landmarks = owners[rows]
    return similarities, np.where(
        (rows >= 0) & (seen.keyframes.lengths[landmarks] > 0), landmarks, -1
    )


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
