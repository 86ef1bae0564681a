"""SplatLoc's decoder: a descriptor from a position, through a hash grid and a small network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.splats.field import SIZE

LEVELS, ROWS, FEATURES = 16, 4096, 2  # of the grid; each level has its own rows
COARSEST, FINEST = 1.0, 0.012  # cell sizes, in map units
WIDTH = 128
SHAPES = {
    "grid": (LEVELS * ROWS, FEATURES),
    "first": (WIDTH, LEVELS * FEATURES),
    "second": (WIDTH, WIDTH),
    "third": (SIZE, WIDTH),
}
_PRIMES = (1, 2654435761, 805459861)

Decoder = dict[str, Tensor]  # of these SHAPES


def grid_corners(points: Tensor) -> tuple[Tensor, Tensor]:
    """For (N, 3) points: the (N, LEVELS, 8) rows of the grid around them, and each row's share."""
    levels = torch.arange(LEVELS, device=points.device)
    sizes = COARSEST * (FINEST / COARSEST) ** (levels.double() / (LEVELS - 1))
    cells = points.double()[:, None] / sizes[:, None]
    first, within = cells.floor().long(), (cells - cells.floor()).float()
    rows, shares = torch.zeros_like(first[..., :1]), torch.ones_like(within[..., :1])
    for axis, prime in enumerate(_PRIMES):
        at, part = first[..., axis, None], within[..., axis, None]
        rows = torch.cat([rows ^ at * prime, rows ^ (at + 1) * prime], 2)
        shares = torch.cat([shares * (1 - part), shares * part], 2)
    return (rows % ROWS + ROWS * levels[:, None]).int(), shares


def run_decoder(decoder: Decoder, rows: Tensor, shares: Tensor) -> Tensor:
    """(N, 64) descriptors of unit length, from `grid_corners`."""
    grid, first, second, third = (decoder[name].float() for name in SHAPES)
    corners = grid.T.index_select(1, rows.flatten()).view(FEATURES, *rows.shape)
    encoded = (corners * shares).sum(3).permute(1, 2, 0).flatten(1)
    return F.normalize(F.linear(F.linear(F.linear(encoded, first).relu(), second).relu(), third))


@torch.no_grad()
def describe_points(decoder: Decoder, points: Tensor) -> Tensor:
    return torch.cat([run_decoder(decoder, *grid_corners(part)) for part in points.split(4096)])
