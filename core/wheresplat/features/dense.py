"""A picture's dense descriptors: reading them at pixels, and finding where a descriptor is."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Pixels
from wheresplat.features.base import Extractor
from wheresplat.features.roll import Roll, rolled
from wheresplat.kernels.host import HOST
from wheresplat.kernels.keypoints import CELL, describe


@dataclass(frozen=True, eq=False)
class DenseMap:
    """Pixels are those of the picture as it was before it was turned upright."""

    cells: Tensor  # (rows, columns, D), of unit length
    roll: Roll

    @staticmethod
    def of(extractor: Extractor, grey: Pixels, degrees: float) -> "DenseMap | None":
        upright, roll = rolled(grey, degrees)
        cells = extractor.dense(upright)
        return None if cells is None else DenseMap(cells, roll)

    def at(self, pixels: Floats) -> Tensor:
        places, cells = self.roll.apply(pixels).astype(np.float32), HOST.array(self.cells)
        descriptors = np.empty((len(places), cells.shape[2]), np.float32)
        HOST.launch(describe, len(places), cells, places, descriptors)
        return torch.from_numpy(descriptors).to(self.cells.device)

    def find(self, descriptors: Tensor) -> tuple[Floats, Floats]:
        """The (N, 2) pixels most like (N, D) descriptors, and how sharp each peak is: the (N, 2)
        fall in similarity to the next cell, along the upright picture's axes."""
        columns = self.cells.shape[1]
        # Descriptors share a large mean, which a blurred one keeps more of than of its detail.
        ours, theirs = (F.normalize(d - d.mean(0)) for d in (descriptors, self.cells.flatten(0, 1)))
        likeness = ours @ theirs.T
        peak, best = likeness.max(1)
        steps = best.new_tensor([-1, -columns, 1, columns])
        around = likeness.gather(1, (best[:, None] + steps).clamp(0, likeness.shape[1] - 1))
        before, after = (peak[:, None] - around).chunk(2, 1)
        shift = (before - after) / (2 * (before + after) + 1e-9)  # to the top of a parabola
        places = torch.stack([best % columns, best // columns], 1) + 0.5 + shift
        rows = torch.cat([CELL * places, (before + after) / 2], 1).cpu().double().numpy()
        pixels, falls = np.split(rows, 2, axis=1)
        return self.roll.undo(pixels), falls
