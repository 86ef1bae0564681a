"""The ray caster. Rays have z = 1 in the camera's frame, so a hit's parameter is its depth."""

import math

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.kernels.jit import inline, kernel

MIP_LEVELS = 5
_TILE = 16  # pixels a side


@inline
def _hit(solids: Floats, i: int, x: float, y: float) -> tuple[float, int, float, float]:
    """Depth (infinite for a miss), face and texture coordinates in [-1, 1] of a ray on solid i."""
    ox, oy, oz = solids[i, 0, 3], solids[i, 1, 3], solids[i, 2, 3]
    dx = solids[i, 0, 0] * x + solids[i, 0, 1] * y + solids[i, 0, 2]
    dy = solids[i, 1, 0] * x + solids[i, 1, 1] * y + solids[i, 1, 2]
    dz = solids[i, 2, 0] * x + solids[i, 2, 1] * y + solids[i, 2, 2]
    sx, sy, sz = math.copysign(1.0, dx), math.copysign(1.0, dy), math.copysign(1.0, dz)
    a, b, c = solids[i, 3, 0], solids[i, 3, 1], solids[i, 3, 2]
    t = (-sz - oz) / dz  # the top or bottom
    u, v = ox + t * dx, oy + t * dy
    if t > 0 and abs(u) <= 1 and abs(v) <= 1 and (a == 0 or u * u + v * v <= a - b * sz + c):
        return t, 4 + (dz < 0), u, -v
    if a > 0:  # a round side; the root is NaN for a miss
        p = dx * dx + dy * dy - c * dz * dz
        q = ox * dx + oy * dy - (c * oz + b / 2) * dz
        t = -(q + math.sqrt(q * q - p * (ox * ox + oy * oy - a - (b + c * oz) * oz))) / p
        if t > 0 and abs(oz + t * dz) <= 1:
            return t, 0, math.atan2(oy + t * dy, ox + t * dx) / math.pi, -oz - t * dz
        return math.inf, 0, 0.0, 0.0
    tx, ty = (-sx - ox) / dx, (-sy - oy) / dy
    if tx > ty:
        t, face, u = tx, 0 + (dx < 0), -sx * (oy + tx * dy)
    else:
        t, face, u = ty, 2 + (dy < 0), sy * (ox + ty * dx)
    v = -oz - t * dz
    return t if t > 0 and abs(u) <= 1 and abs(v) <= 1 else math.inf, face, u, v


@kernel
def _cast(rays: Floats, solids: Floats, near: Ints, depths: Floats, faces: Ints) -> None:
    for k in range(len(near)):
        top, left, i = near[k, 0] * _TILE, near[k, 1] * _TILE, near[k, 2]
        for row in range(top, min(top + _TILE, rays.shape[0])):
            for column in range(left, min(left + _TILE, rays.shape[1])):
                t, face, _, _ = _hit(solids, i, rays[row, column, 0], rays[row, column, 1])
                if t < depths[row, column]:
                    depths[row, column], faces[row, column] = t, 6 * i + face


def cast(rays: Floats, solids: Floats) -> tuple[Floats, Ints]:
    """The depth of each of (H, W, 2) rays, and the face that it hits: 6 * solid + face, or -1.

    `solids` is (N, 4, 4): three rows that take the camera's frame to the solid's cube, then the
    profile (zeros for a box) and the texel density.
    """
    # Each tile of rays is tried only on the boxes that reach inside all four of its side planes.
    rows, columns = (np.arange(0, size, _TILE) for size in rays.shape[:2])
    axes = np.linalg.inv(solids[:, :3, :3])
    centres = -(axes @ solids[:, :3, 3:])[..., 0]
    boxes = np.concatenate([axes, centres[..., None]], 2).transpose(1, 2, 0).astype(np.float32)
    near = np.ones((len(rows), len(columns), len(solids)), bool)
    for sign, extreme in (1, np.fmin), (-1, np.fmax):
        bound = extreme.reduceat(extreme.reduceat(rays, columns, 1), rows, 0).astype(np.float32)
        for axis in 0, 1:
            reach = boxes[axis] - bound[..., axis, None, None] * boxes[2]
            near &= sign * reach[:, :, 3] + np.abs(reach[:, :, :3]).sum(2) > -1e-4
    depths, faces = np.full(rays.shape[:2], np.inf), np.full(rays.shape[:2], -1)
    _cast(rays, solids, np.ascontiguousarray(np.argwhere(near)), depths, faces)
    return depths, faces


@kernel
def shade(
    rays: Floats,  # (H + 1, W + 1, 2), through the pixels' corners
    faces: Ints,  # (H + 1, W + 1), what those rays hit
    solids: Floats,
    texels: Pixels,  # (T, 3)
    mips: Ints,  # (6 N, MIP_LEVELS, 3): first texel, height, width
    photo: Pixels,  # (H, W, 3), written
) -> None:
    """Average each pixel over a lattice that is symmetric about its centre, so nothing shifts."""
    for r in range(photo.shape[0]):
        for c in range(photo.shape[1]):
            seen = faces[r, c], faces[r, c + 1], faces[r + 1, c], faces[r + 1, c + 1]
            edge = seen[0] != seen[1] or seen[0] != seen[2] or seen[0] != seen[3]
            x0, y0 = rays[r, c, 0], rays[r, c, 1]
            xu, yu = rays[r, c + 1, 0] - x0, rays[r, c + 1, 1] - y0
            xv, yv = rays[r + 1, c, 0] - x0, rays[r + 1, c, 1] - y0
            # An edge gets more samples, tried on the solid at each corner.
            count, stride = (17, 4) if edge else (5, 2)
            red = green = blue = total = 0.0
            for k in range(count):
                du = (k + 0.5) / count
                dv = ((du - 0.5) * stride + 0.5) % 1
                x, y = x0 + du * xu + dv * xv, y0 + du * yu + dv * yv
                depth, index, face, u, v = math.inf, 0, 0, 0.0, 0.0
                for corner in range(4 if edge else 1):
                    i = seen[corner] // 6
                    hit = _hit(solids, max(i, 0), x, y)
                    if hit[0] < depth:
                        index, (depth, face, u, v) = max(i, 0), hit
                if depth == math.inf:
                    continue
                level, footprint = 0, depth * xu * solids[index, 3, 3]
                while footprint > 2 << level and level < MIP_LEVELS - 1:
                    level += 1
                face += 6 * index
                height, width = mips[face, level, 1], mips[face, level, 2]
                u = min(max((u + 1) * width / 2 - 0.5, 0.0), width - 1.001)
                v = min(max((v + 1) * height / 2 - 0.5, 0.0), height - 1.001)
                first = mips[face, level, 0] + int(v) * width + int(u)
                u, v = u - int(u), v - int(v)
                for tap in range(4):
                    weight = (u if tap & 1 else 1 - u) * (v if tap & 2 else 1 - v)
                    texel = first + (tap & 1) + (tap >> 1) * width
                    red += weight * texels[texel, 0]
                    green += weight * texels[texel, 1]
                    blue += weight * texels[texel, 2]
                total += 1
            if total > 0:
                photo[r, c, 0] = red / total + 0.5
                photo[r, c, 1] = green / total + 0.5
                photo[r, c, 2] = blue / total + 0.5
