"""Kernels that project 3D Gaussians to ellipses on the image, and take gradients back."""

import math

import numpy as np
from numba import prange

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.algebra import Vector, cross, dot, mix, rotate, vector
from wheresplat.kernels.jit import inline, kernel, parallel
from wheresplat.splats.projected import DILATION, NEAR_PLANE

Lens = tuple[float, float, float, float, float, float]  # fx, fy, cx, cy, width, height

MARGIN = 0.15  # of the image's size: further out, a Gaussian's perspective stretch stops growing


@inline
def _times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def _in_camera(view: Floats, mean: Vector) -> Vector:
    """x / z, y / z and z."""
    z = dot(vector(view, 2), mean) + view[2, 3]
    x, y = dot(vector(view, 0), mean) + view[0, 3], dot(vector(view, 1), mean) + view[1, 3]
    return x / z, y / z, z


@inline
def _projection_jacobian(
    view: Floats, lens: Lens, axis: int, slope: float, z: float
) -> tuple[Vector, float]:
    """The derivative of one pixel coordinate by world position, and the slope it is taken at."""
    focal, centre, size = lens[axis], lens[2 + axis], lens[4 + axis]
    held = min(
        max(slope, (-MARGIN * size - centre) / focal), ((1 + MARGIN) * size - centre) / focal
    )
    return mix(focal / z, vector(view, axis), -focal * held / z, vector(view, 2)), held


@inline
def _quaternion(quaternions: Floats, i: int) -> tuple[float, Vector]:
    q = quaternions
    return np.float64(q[i, 0]), (np.float64(q[i, 1]), np.float64(q[i, 2]), np.float64(q[i, 3]))


@inline
def _project_one(
    i: int,
    means: Floats,
    quaternions: Floats,
    scales: Floats,
    opacities: Floats,
    view: Floats,
    lens: Lens,
    out: Floats,
) -> bool:
    x, y, z = _in_camera(view, vector(means, i))
    if not (z >= NEAR_PLANE and opacities[i] > 1 / 255):
        return False
    w, v = _quaternion(quaternions, i)
    along_x = _times(rotate(-w, v, _projection_jacobian(view, lens, 0, x, z)[0]), vector(scales, i))
    along_y = _times(rotate(-w, v, _projection_jacobian(view, lens, 1, y, z)[0]), vector(scales, i))
    xx, xy = dot(along_x, along_x) + DILATION, dot(along_x, along_y)
    yy = dot(along_y, along_y) + DILATION
    determinant = xx * yy - xy * xy
    reach = 2 * math.log(255 * opacities[i])  # squared deviations at which alpha falls to 1/255
    rx, ry = math.sqrt(reach * xx), math.sqrt(reach * yy)
    px, py = lens[0] * x + lens[2], lens[1] * y + lens[3]
    if not (0 < determinant < 1e30 and -rx < px < lens[4] + rx and -ry < py < lens[5] + ry):
        return False
    out[i, 0], out[i, 1], out[i, 5], out[i, 6], out[i, 7] = px, py, z, rx, ry
    out[i, 2], out[i, 3], out[i, 4] = yy / determinant, -xy / determinant, xx / determinant
    return True


@parallel
def forward(
    means: Floats,
    quaternions: Floats,
    scales: Floats,
    opacities: Floats,
    view: Floats,  # (4, 4) cam_from_world
    lens: Lens,
    out: Floats,  # (N, 8): centre, conic, depth, radii
    seen: Floats,  # (N,)
) -> None:
    for i in prange(len(means)):
        seen[i] = _project_one(i, means, quaternions, scales, opacities, view, lens, out)


@kernel
def backward(
    ids: Ints,
    means: Floats,
    quaternions: Floats,
    scales: Floats,
    view: Floats,
    lens: Lens,
    conics: Floats,
    d_centres: Floats,
    d_conics: Floats,
    d_depths: Floats,
    d_means: Floats,
    d_quaternions: Floats,
    d_scales: Floats,
    d_view: Floats,
) -> None:
    for row, i in enumerate(ids):
        mean, scale = vector(means, i), vector(scales, i)
        x, y, z = _in_camera(view, mean)
        w, v = _quaternion(quaternions, i)
        rate_x, held_x = _projection_jacobian(view, lens, 0, x, z)
        rate_y, held_y = _projection_jacobian(view, lens, 1, y, z)
        local_x, local_y = rotate(-w, v, rate_x), rotate(-w, v, rate_y)
        along_x, along_y = _times(local_x, scale), _times(local_y, scale)

        # Through the inverse, to the 2D covariance and its two factors.
        (a, b, c), d_conic = vector(conics, row), vector(d_conics, row)
        d_xx, d_yy = -dot((a * a, a * b, b * b), d_conic), -dot((b * b, b * c, c * c), d_conic)
        d_xy = -dot((2 * a * b, a * c + b * b, 2 * b * c), d_conic)
        d_along_x = mix(2 * d_xx, along_x, d_xy, along_y)
        d_along_y = mix(2 * d_yy, along_y, d_xy, along_x)
        d_scale = mix(1.0, _times(d_along_x, local_x), 1.0, _times(d_along_y, local_y))
        d_rate_x = rotate(w, v, _times(d_along_x, scale))
        d_rate_y = rotate(w, v, _times(d_along_y, scale))

        # The torque on the Gaussian, carried to its quaternion.
        torque = mix(1.0, cross(d_rate_x, rate_x), 1.0, cross(d_rate_y, rate_y))
        twice = 2 / (w * w + dot(v, v))
        d_v = mix(twice * w, torque, twice, cross(torque, v))
        d_quaternions[i, 0] = -twice * dot(torque, v)

        # To the position in the camera's frame.
        forward_axis = vector(view, 2)
        d_x, d_y = lens[0] * d_centres[row, 0], lens[1] * d_centres[row, 1]
        if held_x == x:
            d_x -= lens[0] / z * dot(d_rate_x, forward_axis)
        if held_y == y:
            d_y -= lens[1] / z * dot(d_rate_y, forward_axis)
        d_z = -(dot(d_rate_x, rate_x) + dot(d_rate_y, rate_y) + d_x * x + d_y * y) / z
        d_point = d_x / z, d_y / z, d_z + d_depths[row]

        for k in range(3):
            d_scales[i, k], d_quaternions[i, k + 1] = d_scale[k], d_v[k]
            d_means[i, k] = (
                view[0, k] * d_point[0] + view[1, k] * d_point[1] + view[2, k] * d_point[2]
            )
            turn_x, turn_y = lens[0] / z * d_rate_x[k], lens[1] / z * d_rate_y[k]
            d_view[0, k] += d_point[0] * mean[k] + turn_x
            d_view[1, k] += d_point[1] * mean[k] + turn_y
            d_view[2, k] += d_point[2] * mean[k] - held_x * turn_x - held_y * turn_y
            d_view[k, 3] += d_point[k]
