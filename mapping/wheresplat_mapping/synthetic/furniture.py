"""A random layout: furniture along the walls, pictures above it, and a low table on a rug."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat_mapping.synthetic.painter import INK, PAPER, Painter
from wheresplat_mapping.synthetic.solid import BALL, BARREL, CONE, CYLINDER, Paint, Profile, Solid

Triple = tuple[float, float, float]
_ORIGIN = Pose(np.eye(3), np.zeros(3))


def furnish(rng: np.random.Generator, size: Floats) -> list[Solid]:
    """The solids of a room whose floor is centred on the origin."""
    return _Furnisher(rng, size).solids


def _shift(place: Triple, yaw: float = 0, tilt: float = 0) -> Pose:
    return Pose(Rotation.from_euler("xz", [tilt, yaw]).as_matrix(), np.array(place, float))


class _Furnisher:
    """Pieces are built in `self.frame`: x along a wall, y into it, z up from the floor.

    A piece takes its width, is centred on x = 0, and returns the height of wall that it hides.
    """

    def __init__(self, rng: np.random.Generator, size: Floats) -> None:
        self.rng, self.painter, self.frame = rng, Painter(rng), _ORIGIN
        self.solids: list[Solid] = []
        painter, (length, breadth, height) = self.painter, size
        white, beam = painter.plain(PAPER), painter.wood()
        self.add((0, 0, -0.1), (length + 0.1, breadth + 0.1, 0.1), painter.planks)
        self.add((0, 0, height), (length + 0.1, breadth + 0.1, 0.1), painter.plain(PAPER * 1.04))
        for x in np.linspace(-0.36, 0.36, rng.integers(4, 7)) * length:
            self.add((x, 0, height - 0.12), (0.12, breadth, 0.12), beam)
        self.centrepiece()

        large = [self.sofa, self.bookcase, self.window, self.sideboard]
        medium = [self.bookcase, self.desk, self.crates, self.sofa]
        small = [self.lamp, self.plant, self.lamp, self.plant]
        for side, (i, j, k) in enumerate(np.transpose([rng.permutation(4) for _ in range(3)])):
            span, away = (length, breadth) if side % 2 == 0 else (breadth, length)
            wall = self.frame = _shift((0, 0, 0), side * np.pi / 2) @ _shift((0, away / 2, 0))
            covering = painter.bricks if i % 2 else painter.wallpaper
            self.add((0, 0.05, 0), (span + 0.1, 0.1, height), white, front=covering)
            self.add((0, -0.01, 0), (span, 0.02, 0.12), white)
            pieces = [
                (large[i], rng.uniform(1.8, 2.2)),
                (medium[j], rng.uniform(1.0, 1.3)),
                (small[k], 0.6),
            ]
            # The wall's first 0.8 m are left for the depth of the furniture round the corner.
            gap, x = (span - 0.8 - sum(width for _, width in pieces)) / 3, 0.8 - span / 2
            self.frame = wall @ _shift((0.45 - span / 2, 0, 0))
            self.pictures(0.6, 1.0)
            for piece, width in (pieces[n] for n in rng.permutation(3)):
                self.frame = wall @ _shift((x + (width + gap) / 2, 0, 0))
                with nullcontext() if piece == self.window else self.free_standing():
                    hidden = piece(width)
                self.pictures(width + gap / 2, hidden + 0.15)
                x += width + gap

    def add(
        self,
        foot: Triple,
        size: Triple,
        paint: Paint,
        *,
        front: Paint | None = None,
        profile: Profile | None = None,
        yaw: float = 0,
        tilt: float = 0,
        glows: bool = False,
    ) -> None:
        """Stand a solid on the centre of its base."""
        pose = self.frame @ _shift(foot, yaw, tilt) @ Pose(np.eye(3), np.array([0, 0, size[2] / 2]))
        self.solids.append(Solid(pose, np.array(size) / 2, paint, front, profile, glows))

    @contextmanager
    def free_standing(self) -> Iterator[None]:
        """The solids added inside it are one piece."""
        first = len(self.solids)
        yield
        self.solids[first:] = [replace(solid, piece=first) for solid in self.solids[first:]]

    def pictures(self, width: float, bottom: float) -> None:
        count = max(1, int(width / self.rng.uniform(0.6, 1.0))) if bottom < 1.9 else 0
        for k in range(count):
            wide, tall = self.rng.uniform(0.7, 0.92) * width / count, self.rng.uniform(0.55, 1.0)
            z = max(bottom, 1.15) + self.rng.uniform(0, 0.25)
            foot, size = (
                (((k + 0.5) / count - 0.5) * width, -0.02, z),
                (wide, 0.04, min(tall, 2.55 - z)),
            )
            self.add(foot, size, self.painter.plain(INK), front=self.painter.picture)

    def centrepiece(self) -> None:
        x, y, yaw = self.rng.uniform(-0.25, 0.25, 3)
        self.frame = _shift((x, y, 0), yaw)
        self.add(
            (0, 0, 0),
            (self.rng.uniform(2.7, 3.2), self.rng.uniform(1.9, 2.3), 0.012),
            self.painter.rug,
        )
        with self.free_standing():
            self.table(0, 1.1, 0.62, 0.46)
        with self.free_standing():
            self.add((0.98, y, 0), (0.5, 0.5, 0.38), self.painter.chintz, profile=(1, 0, -0.3))

    def table(self, y: float, width: float, depth: float, height: float) -> None:
        wood = self.painter.wood()
        self.add((0, y, height - 0.045), (width, depth, 0.045), wood)
        for i, j in (-1, -1), (-1, 1), (1, -1), (1, 1):
            self.add(
                (i * (width / 2 - 0.06), y + j * (depth / 2 - 0.06), 0),
                (0.05, 0.05, height - 0.045),
                wood,
            )
        self.ornaments(y, height, width)

    def ornaments(self, y: float, z: float, width: float) -> None:
        """A vase and a pile of books."""
        x = self.rng.choice([-1, 1]) * self.rng.uniform(0.18, 0.32) * width
        self.add(
            (x, y, z), (0.2, 0.2, self.rng.uniform(0.22, 0.34)), self.painter.chintz, profile=BARREL
        )
        for k in range(self.rng.integers(2, 5)):
            colour, yaw = self.painter.colour(), self.rng.normal(0, 0.25)
            self.add((-x, y, z + 0.04 * k), (0.28, 0.2, 0.04), self.painter.spine(colour), yaw=yaw)

    def sofa(self, width: float) -> float:
        cloth, seats = self.painter.cloth(self.painter.colour()), round(width / 0.8)
        seat = (width - 0.32) / seats
        self.add((0, -0.42, 0), (width - 0.14, 0.62, 0.08), self.painter.plain(INK))
        self.add((0, -0.42, 0.08), (width - 0.02, 0.74, 0.2), cloth)
        for side in -1, 1:
            self.add((side * (width / 2 - 0.08), -0.43, 0.08), (0.16, 0.78, 0.52), cloth)
        for x in (np.arange(seats) - (seats - 1) / 2) * seat:
            self.add((x, -0.47, 0.28), (seat - 0.01, 0.7, 0.16), cloth)
            self.add((x, -0.22, 0.42), (seat - 0.01, 0.18, 0.46), cloth, tilt=-0.18)
            shift, yaw = self.rng.uniform(-0.15, 0.15, 2)
            self.add(
                (x + shift, -0.43, 0.44),
                (0.36, 0.09, 0.34),
                self.painter.chintz,
                yaw=yaw,
                tilt=-0.35,
            )
        return 0.9

    def bookcase(self, width: float) -> float:
        wood, shelves, pitch = (
            self.painter.wood(),
            self.rng.integers(4, 6),
            self.rng.uniform(0.37, 0.42),
        )
        height = 0.09 + shelves * pitch
        self.add((0, -0.02, 0), (width, 0.04, height), wood)
        for side in -1, 1:
            self.add((side * width / 2, -0.18, 0), (0.04, 0.36, height + 0.01), wood)
        for shelf in range(shelves + 1):
            z, x = 0.09 + shelf * pitch, self.rng.uniform(0.03, 0.2) - width / 2
            self.add((0, -0.175, z - 0.035), (width, 0.35, 0.035), wood)
            while shelf < shelves and x < width / 2 - 0.12:
                if self.rng.random() < 0.12 and x < width / 2 - 0.35:
                    self.add(
                        (x + 0.16, -0.22, z),
                        (0.16, 0.16, 0.22),
                        self.painter.chintz,
                        profile=BARREL,
                    )
                    x += 0.32
                thick, tall, y = self.rng.uniform([0.045, 0.21, -0.22], [0.09, 0.32, -0.18])
                colour = self.painter.colour() if self.rng.random() < 0.8 else PAPER
                self.add(
                    (x + thick / 2, y, z),
                    (thick, 0.22, tall),
                    self.painter.plain(colour * 0.85),
                    front=self.painter.spine(colour),
                )
                x += thick + 0.003
        return float(height)

    def window(self, width: float) -> float:
        white, glass = self.painter.plain(PAPER * 1.04), width - 0.5
        self.add((0, -0.005, 0.95), (glass, 0.01, 1.35), white, front=self.painter.town, glows=True)
        for x in np.linspace(-glass / 2, glass / 2, 4):
            self.add((x, -0.03, 0.95), (0.045, 0.06, 1.35), white)
        for z, depth in (0.9, 0.18), (self.rng.uniform(1.8, 2), 0.05), (2.3, 0.08):
            self.add((0, -depth / 2, z), (glass + 0.1, depth, 0.05), white)
        cloth = self.painter.cloth(self.painter.colour())
        for x in np.outer([-1, 1], width / 2 - np.array([0.04, 0.12, 0.2])).flat:
            self.add((x, -0.1, 0.2), (0.1, 0.12, 2.25), cloth, profile=CYLINDER)
        self.add((0, -0.1, 2.45), (width + 0.1, 0.03, 0.03), self.painter.plain(INK))
        with self.free_standing():
            self.table(-0.42, glass - 0.2, 0.42, 0.48)
        return 2.5

    def sideboard(self, width: float) -> float:
        wood, doors = self.painter.wood(), self.rng.integers(3, 5)
        self.table(-0.25, width, 0.48, 0.85)
        self.add((0, -0.25, 0.18), (width - 0.04, 0.44, 0.625), wood)
        door = (width - 0.1) / doors
        for x in (np.arange(doors) - (doors - 1) / 2) * door:
            self.add(
                (x, -0.475, 0.22), (door - 0.04, 0.02, 0.55), wood, front=self.painter.abstract
            )
        return 1.1

    def desk(self, width: float) -> float:
        self.table(-0.35, width, 0.62, 0.76)
        self.add((0.1, -0.55, 0), (0.42, 0.42, 0.44), self.painter.chintz, profile=(1, 0, -0.3))
        return 1.05

    def crates(self, width: float) -> float:
        for x, z, side in (-0.26, 0, 0.48), (0.27, 0, 0.44), (-0.22, 0.48, 0.4):
            self.add(
                (x * width, -0.36, z),
                (side, side, side),
                self.painter.crate,
                yaw=self.rng.uniform(-0.3, 0.3),
            )
        return 0.9

    def lamp(self, width: float) -> float:
        metal, height = self.painter.plain(INK), self.rng.uniform(1.25, 1.5)
        self.add((0, -0.33, 0), (width / 2, width / 2, 0.03), metal, profile=CYLINDER)
        self.add((0, -0.33, 0), (0.03, 0.03, height), metal, profile=CYLINDER)
        self.add(
            (0, -0.33, height),
            (0.44, 0.44, 0.3),
            self.painter.cloth((255, 236, 190)),
            profile=CONE,
            glows=True,
        )
        return 1.65

    def plant(self, width: float) -> float:
        self.add(
            (0, -0.42, 0),
            (0.6 * width, 0.6 * width, 0.4),
            self.painter.abstract,
            profile=(0.64, 0.32, 0.04),
        )
        for _ in range(16):
            yaw, tilt, tall, shade = self.rng.uniform(
                [0, 0.05, 0.55, 0.7], [2 * np.pi, 0.5, 1.15, 1.3]
            )
            leaf = self.painter.cloth(np.array([72, 128, 70]) * shade)
            self.add((0, -0.42, 0.28), (0.11, 0.03, tall), leaf, profile=BALL, yaw=yaw, tilt=tilt)
        return 1.25
