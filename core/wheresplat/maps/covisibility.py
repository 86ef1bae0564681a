"""Which keyframes see which landmarks. No look-up takes longer on a larger map."""

import numpy as np
from scipy.sparse import csr_array

from wheresplat.arrays import Ints
from wheresplat.maps.map import Map


class Lists:
    """Many lists of integers in one array: list i is `values[starts[i] : starts[i + 1]]`."""

    def __init__(self, starts: Ints, values: Ints) -> None:
        self.starts, self.values, self.lengths = starts, values, np.diff(starts)

    @staticmethod
    def of(keys: Ints, values: Ints, count: int) -> "Lists":
        """List i holds the values whose key is i, in rising order and each once."""
        shape = count, int(values.max(initial=0)) + 1
        table = csr_array((np.ones(len(keys), bool), (keys, values)), shape=shape)
        return Lists(table.indptr, table.indices)

    def __getitem__(self, key: int) -> Ints:
        return self.values[self.starts[key] : self.starts[key + 1]]

    def locate(self, keys: Ints) -> tuple[Ints, Ints]:
        """For each value in these lists: its key's place among the keys, and its own row."""
        lengths = self.lengths[keys]
        rows = np.repeat(self.starts[keys] - lengths.cumsum() + lengths, lengths)
        return np.repeat(np.arange(len(keys)), lengths), rows + np.arange(len(rows))

    def union(self, keys: Ints) -> Ints:
        """The values in any of these lists, in rising order."""
        values = np.sort(self.values[self.locate(keys)[1]])
        return values[np.diff(values, prepend=-1) > 0]


class Covisibility:
    def __init__(self, site: Map) -> None:
        seen = site.observations
        ids = np.arange(len(site.points) + 1, dtype=seen.landmarks.dtype)
        # Of each landmark. Its rows are those of the map's observations.
        self.keyframes = Lists(np.searchsorted(seen.landmarks, ids), seen.keyframes)
        self.landmarks = Lists.of(seen.keyframes, seen.landmarks, len(site.keyframes))
