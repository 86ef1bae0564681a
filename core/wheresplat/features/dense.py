"""A picture's dense descriptors, read at any pixel."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Pixels
from wheresplat.features.base import Extractor
from wheresplat.features.roll import Roll, rolled
from wheresplat.kernels.host import HOST
from wheresplat.kernels.keypoints import describe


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
