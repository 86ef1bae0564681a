import numpy as np
import pytest

from wheresplat.kernels.host import HOST
from wheresplat.kernels.keypoints import describe


@pytest.mark.parametrize("shape", [(4, 5), (1, 5), (4, 1), (1, 1)])
def test_a_descriptor_is_read_from_within_the_cells_wherever_its_pixel_is(shape):
    memory = np.full((3, *shape, 4), np.nan, np.float32)
    memory[1] = 1
    pixels = np.float32([[4, 4], [-50, 1e9], [np.inf, -np.inf], [np.nan, 4], [4, np.nan]])
    descriptors = np.zeros((len(pixels), 4), np.float32)
    HOST.launch(describe, len(pixels), memory[1], pixels, descriptors)
    np.testing.assert_allclose(descriptors, 0.5, rtol=1e-5)
