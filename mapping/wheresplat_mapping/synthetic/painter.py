"""Procedural textures. Nothing is tiled or symmetric, so every patch can be told from the rest."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from wheresplat.arrays import Floats, Pixels
from wheresplat_mapping.synthetic.solid import Paint

PAPER, INK, GOLD = np.array([244.0, 236, 218]), np.array([38.0, 40, 48]), np.array([226.0, 178, 84])
_COLOURS = np.array(
    [
        *([196, 84, 58], [228, 168, 62], [44, 112, 120], [42, 66, 108], [122, 148, 108]),
        *([140, 52, 62], [222, 150, 128], [110, 156, 184], [56, 96, 72], [214, 120, 56]),
    ],
    float,
)
_WOODS = np.array([[190.0, 142, 94], [150, 102, 66], [208, 168, 120], [122, 82, 58]])
_BRICKS = np.array([[176.0, 108, 84], [208, 172, 128], [206, 196, 182], [150, 104, 88]])


class Painter:
    """Paints in one room's palette. Methods that take (h, w) are themselves a `Paint`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.palette = rng.permutation(_COLOURS)[:6]
        self._noise = rng.standard_normal((1024, 1024), np.float32)

    def colour(self) -> Floats:
        return np.asarray(self.rng.choice(self.palette) * self.rng.uniform(0.85, 1.12))

    def plain(self, colour: ArrayLike) -> Paint:
        return lambda h, w: self._mottle(_fill(h, w, colour), (3, 3, 0.02))

    def wood(self) -> Paint:
        colour = self.rng.choice(_WOODS)
        return lambda h, w: self._grain(_fill(h, w, colour))

    def cloth(self, colour: ArrayLike) -> Paint:
        def paint(h: int, w: int) -> Pixels:
            # Darker edges make a box look stuffed.
            y, x = (1 - 0.3 * np.linspace(-1, 1, n) ** (2 * (n // 50 + 1)) for n in (h, w))
            return self._mottle(
                _fill(h, w, colour), (2, 2, 0.05), (30, 30, 0.025), gain=np.outer(y, x)
            )

        return paint

    def planks(self, h: int, w: int) -> Pixels:
        colour = self.rng.choice(_WOODS[:3])
        image = self._courses(
            h, w, int(self.rng.integers(24, 34)), (120, 330), colour, colour * 0.45, 1
        )
        for _ in range(h * w // 5000):
            x, y, size = self.rng.integers([w, h, 4]).tolist()
            cv2.ellipse(
                image, (x, y), (2 * size + 2, size + 1), 0, 0, 360, (colour * 0.6).tolist(), -1
            )
        return self._grain(image)

    def bricks(self, h: int, w: int) -> Pixels:
        colour = self.rng.choice(_BRICKS)
        image = self._courses(
            h,
            w,
            int(self.rng.integers(15, 20)),
            (22, 58),
            colour,
            PAPER * (0.84 if colour[1] < 150 else 0.6),
            2,
        )
        return self._mottle(image, (2, 2, 0.05), (7, 9, 0.06), (70, 70, 0.05))

    def wallpaper(self, h: int, w: int) -> Pixels:
        ground = PAPER + (self.colour() - PAPER) * self.rng.choice([0.08, 0.2, 0.9])
        return self._sprigs(_fill(h, w, ground), 44, 0.55)

    def chintz(self, h: int, w: int) -> Pixels:
        return self._sprigs(_fill(h, w, PAPER if self.rng.random() < 0.6 else self.colour()), 34, 1)

    def rug(self, h: int, w: int) -> Pixels:
        image = self.abstract(h, w, 36)
        for inset, colour in (14, PAPER), (4, self.colour()):
            cv2.rectangle(image, (inset, inset), (w - inset, h - inset), colour.tolist(), 12)
        return self._mottle(image, (2, 2, 0.06), (3, 40, 0.04))

    def abstract(self, h: int, w: int, cell: int = 60) -> Pixels:
        """Panels, split at random, each with a disc, a quadrant or a triangle."""
        if max(h, w) > cell * self.rng.uniform(1, 2):
            cut = int(max(h, w) * self.rng.uniform(0.3, 0.7))
            if h > w:
                return np.vstack([self.abstract(cut, w, cell), self.abstract(h - cut, w, cell)])
            return np.hstack([self.abstract(h, cut, cell), self.abstract(h, w - cut, cell)])
        ground, figure = self.rng.permutation([PAPER, PAPER * 0.9, INK, *self.palette[:4]])[:2]
        image, corners = _fill(h, w, ground), self.rng.permutation([[0, 0], [w, 0], [0, h], [w, h]])
        if (kind := self.rng.integers(3)) == 0:
            _polygon(image, corners[:3], figure)
        else:
            _disc(image, corners[0] if kind == 1 else (w / 2, h / 2), min(h, w) / kind**1.5, figure)
        return image

    def landscape(self, h: int, w: int) -> Pixels:
        """A sun over ridges with fir trees."""
        sky, land = (self.colour() + PAPER) / 2, self.colour() * 0.55
        image = np.repeat(np.linspace(sky, PAPER, h).astype(np.uint8)[:, None], w, 1)
        _disc(image, self.rng.uniform(0.15, [0.85, 0.3]) * [w, h], min(h, w) / 9, GOLD)
        for near in np.linspace(0.2, 1, 5):
            colour, x = sky + (land - sky) * near, np.linspace(0, w, 24)
            walk = self.rng.normal(0, 0.035 * (1.3 - near), 24).cumsum()
            ridge = np.column_stack([x, h * (0.25 + 0.62 * near + walk - walk.mean())])
            _polygon(image, [*ridge, (w, h), (0, h)], colour)
            for foot in self.rng.choice(ridge, int(near * 9) * (near > 0.5)):
                tier = (
                    np.array([[-0.5, 0.2], [0.5, 0.2], [0, -1]]) * h * self.rng.uniform(0.03, 0.09)
                )
                for k in range(3):
                    _polygon(image, foot + tier * (1 - k / 5) + k * tier[2] / 2, colour * 0.6)
        return self._mottle(image, (2, 5, 0.02))

    def town(self, h: int, w: int) -> Pixels:
        """Rows of gabled houses."""
        image = self.landscape(h, w)
        for base in 0.7 * h, 0.86 * h, 1.02 * h:
            x = -10.0
            while x < w:
                wide, tall = self.rng.uniform([26, 0.14 * h], [60, 0.3 * h])
                colour, eaves = (
                    PAPER + (self.colour() - PAPER) * self.rng.uniform(0.1, 1),
                    base - tall,
                )
                image[int(eaves) :, max(int(x), 0) : int(x + wide)] = colour
                _polygon(
                    image,
                    [(x - 2, eaves), (x + wide + 2, eaves), (x + wide / 2, eaves - wide / 2)],
                    self.colour() * 0.6,
                )
                for top in range(int(eaves) + 6, h, 19):
                    for left in range(max(int(x), 0) + 5, int(x + wide) - 8, 13):
                        image[top : top + 11, left : left + 7] = self.rng.choice(
                            [INK, PAPER, colour]
                        )
                x += wide
        return image

    def poster(self, h: int, w: int) -> Pixels:
        image, edge = _fill(h, w, PAPER), w // 14
        image[: h * 2 // 3] = self._art(h * 2 // 3, w)
        self._letter(
            image[h * 70 // 100 : h * 85 // 100, edge:-edge],
            self._word().upper(),
            self.colour() * 0.7,
        )
        self._letter(
            image[h * 88 // 100 : h * 95 // 100, edge:-edge],
            f"{self._word()} {self._word()} {self.rng.integers(10, 99)}",
            INK,
        )
        return image

    def picture(self, h: int, w: int) -> Pixels:
        """A painting or a poster, in a mount and a frame."""
        image = _fill(h, w, self.rng.choice([INK, GOLD * 0.85, _WOODS[3]]))
        image[9:-9, 9:-9] = PAPER * 1.03
        edge = 9 + min(h, w) // 16
        paint = self.poster if h > 1.15 * w else self._art
        image[edge:-edge, edge:-edge] = paint(h - 2 * edge, w - 2 * edge)
        return image

    def spine(self, colour: Floats) -> Paint:
        def paint(h: int, w: int) -> Pixels:
            image = _fill(min(h, w), max(h, w), colour)
            ink, length = INK if colour.mean() > 140 else PAPER, max(h, w)
            for band in self.rng.integers(2, length // 6, 2):
                image[:, [band, band + 1, -band]] = GOLD
            self._letter(image[7:-7, length // 4 : -length // 4], self._word().upper(), ink)
            return np.rot90(image, -(h > w)).copy()

        return paint

    def crate(self, h: int, w: int) -> Pixels:
        image = self._courses(h, w, 36, (w + 400, w + 401), _WOODS[2], _WOODS[3] * 0.6, 2)
        self._letter(image[h * 2 // 5 : h * 3 // 5, w // 5 : -w // 5], self._word().upper(), INK)
        cv2.rectangle(image, (0, 0), (w, h), _WOODS[0].tolist(), 26)
        return self._grain(image)

    def _art(self, h: int, w: int) -> Pixels:
        styles: list[Paint] = [self.landscape, self.town, self.abstract]
        return styles[self.rng.integers(3)](h, w)

    def _word(self) -> str:
        return "".join(s[self.rng.integers(len(s))] for s in ["bdklmnrstv", "aeio"] * 3)

    def _letter(self, area: Pixels, text: str, colour: Floats) -> None:
        mask = np.zeros((64, 32 * len(text) + 32), np.uint8)
        cv2.putText(mask, text, (4, 44), cv2.FONT_HERSHEY_DUPLEX, 1.2, (255,), 2, cv2.LINE_AA)
        x, y, w, h = cv2.boundingRect(mask)
        alpha = cv2.resize(
            mask[y : y + h, x : x + w], area.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        area[:] = area + (colour - area) * alpha[..., None] / 255

    def _courses(
        self,
        h: int,
        w: int,
        step: int,
        lengths: tuple[int, int],
        colour: Floats,
        joint: Floats,
        gap: int,
    ) -> Pixels:
        image = _fill(h, w, joint)
        for y in range(0, h, step):
            x = -int(self.rng.integers(lengths[0]))
            while x < w:
                end = x + int(self.rng.integers(*lengths))
                shade = colour * self.rng.normal(1, 0.11) + self.rng.normal(0, 2, 3)
                cv2.rectangle(
                    image, (x + gap, y + gap), (end - 1, y + step - 1), shade.tolist(), -1
                )
                x = end
        return image

    def _sprigs(self, image: Pixels, step: int, strength: float) -> Pixels:
        """Scatter leafy stems, some with a berry."""
        ground = image[0, 0].astype(float)
        leaf = np.array([0, 0.3 + 0.2j, 0.65 + 0.19j, 1, 0.65 - 0.19j, 0.3 - 0.2j])
        inks = self.palette[:3] if ground.mean() > 170 else [PAPER, PAPER * 0.8, GOLD]
        for y, x in np.ndindex(image.shape[0] // step + 1, image.shape[1] // step + 1):
            dx, dy, angle, size, ink = self.rng.random(5)
            colour = ground + (inks[int(3 * ink)] - ground) * strength
            stem = step * (0.5 + 0.5 * size) * np.exp(2j * np.pi * angle)
            root = step * complex(x + 0.6 * dx + y % 2 / 2, y + 0.6 * dy) - stem / 2
            for k, bend in enumerate(self.rng.normal([0.8, -0.8, 0.7, -0.7, 0], 0.2)):
                blade = root + stem * (k / 6 + 0.42 * leaf * np.exp(1j * bend))
                _polygon(image, blade.view(float).reshape(-1, 2), colour)
            if size < 0.4:
                _disc(image, (root.real, root.imag), 3 + 6 * size, self.colour())
        return image

    def _grain(self, image: Pixels) -> Pixels:
        along = (2, 50, 0.06) if image.shape[1] >= image.shape[0] else (50, 2, 0.06)
        return self._mottle(image, along, (14, 14, 0.025))

    def _mottle(
        self, image: Pixels, *octaves: tuple[int, int, float], gain: ArrayLike = 1
    ) -> Pixels:
        """Multiply by noise; an octave is its cells' height and width, and its strength."""
        h, w = image.shape[:2]
        total = np.full((h, w), gain, np.float32)
        for tall, wide, strength in octaves:
            rows, columns = h // tall + 2, w // wide + 2
            y, x = (int(self.rng.random() * (1024 - n)) for n in (rows, columns))
            total += cv2.resize(self._noise[y : y + rows, x : x + columns] * strength, (w, h))
        return np.asarray(cv2.multiply(image, cv2.merge([total] * 3), dtype=cv2.CV_8U))


def _fill(h: int, w: int, colour: ArrayLike) -> Pixels:
    return np.tile(np.clip(colour, 0, 255).astype(np.uint8), (1, w, 1)).repeat(h, 0)


def _polygon(image: Pixels, corners: ArrayLike, colour: Floats) -> None:
    fixed = (np.asarray(corners) * 16).astype(np.int32)
    cv2.fillPoly(image, [fixed], colour.tolist(), cv2.LINE_AA, 4)


def _disc(image: Pixels, centre: ArrayLike, radius: float, colour: Floats) -> None:
    cv2.circle(
        image, np.asarray(centre, int).tolist(), int(radius), colour.tolist(), -1, cv2.LINE_AA
    )
