"""The poses that put three points on three rays, by Grunert's quartic."""

import math

from wheresplat.arrays import Floats
from wheresplat.kernels.algebra import Vector, cross, dot, minus, mix, scaled, unit
from wheresplat.kernels.language import helper

Triple = tuple[Vector, Vector, Vector]

SOLUTIONS = 4


@helper
def solve_p3p(points: Triple, rays: Triple, poses: Floats) -> int:
    """Write each pose's twelve values, one after another, and count them. Rays have unit length."""
    sides = minus(points[1], points[2]), minus(points[0], points[2]), minus(points[0], points[1])
    aa, bb, cc = dot(sides[0], sides[0]), dot(sides[1], sides[1]), dot(sides[2], sides[2])
    normal = cross(sides[1], sides[2])
    if not dot(normal, normal) > 1e-8 * bb * cc:  # in a line, or NaN
        return 0
    cos_a, cos_b, cos_c = dot(rays[1], rays[2]), dot(rays[0], rays[2]), dot(rays[0], rays[1])
    # The points lie at distances s, u s and v s. The law of cosines gives u = n(v) / d(v), and
    # then n^2 - 2 cos_c n d + w d^2 = 0, for these polynomials in v.
    p, k = (aa - cc) / bb, cc / bb
    n2, n1, n0 = p - 1, -2 * p * cos_b, p + 1
    d1, d0 = -2 * cos_a, 2 * cos_c
    w2, w1, w0 = -k, 2 * k * cos_b, 1 - k
    e2, e1, e0 = d1 * d1, 2 * d1 * d0, d0 * d0
    lead = n2 * n2 + e2 * w2
    roots = _quartic_roots(
        (2 * n2 * n1 - d0 * n2 * d1 + e2 * w1 + e1 * w2) / lead,
        (n1 * n1 + 2 * n2 * n0 - d0 * (n2 * d0 + n1 * d1) + e2 * w0 + e1 * w1 + e0 * w2) / lead,
        (2 * n1 * n0 - d0 * (n1 * d0 + n0 * d1) + e1 * w0 + e0 * w1) / lead,
        (n0 * n0 - e0 * n0 + e0 * w0) / lead,
    )
    in_map, count = _frame(points), 0
    for root in range(SOLUTIONS):
        v = roots[root]
        u = ((n2 * v + n1) * v + n0) / (d1 * v + d0)
        if not (u > 0 and v > 0):
            continue
        s = math.sqrt(bb / max(1 + v * v - 2 * v * cos_b, 1e-300))
        seen = scaled(s, rays[0]), scaled(u * s, rays[1]), scaled(v * s, rays[2])
        x, y, z = _frame(seen)
        for row in range(3):
            axis = mix(1.0, mix(x[row], in_map[0], y[row], in_map[1]), z[row], in_map[2])
            at = 12 * count + 4 * row
            poses[at], poses[at + 1], poses[at + 2] = axis
            poses[at + 3] = seen[0][row] - dot(axis, points[0])
        count += 1
    return count


@helper
def _frame(triangle: Triple) -> Triple:
    x = unit(minus(triangle[1], triangle[0]))
    z = unit(cross(x, minus(triangle[2], triangle[0])))
    return x, cross(z, x), z


@helper
def _quartic_roots(a: float, b: float, c: float, d: float) -> tuple[float, float, float, float]:
    """Of x^4 + a x^3 + b x^2 + c x + d, by Ferrari's method; NaN for a complex one."""
    p = b - 3 * a * a / 8
    q = c - a * b / 2 + a * a * a / 8
    r = d - a * c / 4 + a * a * b / 16 - 3 * a * a * a * a / 256
    m = max(_largest_cubic_root(p, p * p / 4 - r, -q * q / 8), 1e-30)
    s = math.sqrt(2 * m)
    first, second = -2 * (p + m + q / s), -2 * (p + m - q / s)
    first = math.sqrt(first) if first >= 0 else math.nan
    second = math.sqrt(second) if second >= 0 else math.nan
    high, low = s - a / 2, -s - a / 2
    return (high + first) / 2, (high - first) / 2, (low + second) / 2, (low - second) / 2


@helper
def _largest_cubic_root(a: float, b: float, c: float) -> float:
    """Of x^3 + a x^2 + b x + c."""
    q, r = (a * a - 3 * b) / 9, (2 * a * a * a - 9 * a * b + 27 * c) / 54
    if r * r < q * q * q:
        x = 2 * math.sqrt(q) * math.cos(math.acos(-r / math.sqrt(q * q * q)) / 3) - a / 3
    else:
        term = -math.copysign(math.pow(abs(r) + math.sqrt(r * r - q * q * q), 1 / 3), r)
        x = term + (q / term if term != 0 else 0.0) - a / 3
    # A step of Newton's restores the digits that a root near zero loses.
    slope = (3 * x + 2 * a) * x + b
    return x - (((x + a) * x + b) * x + c) / slope if slope != 0 else x
