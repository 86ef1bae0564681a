"""How much work a build does."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Preset:
    max_area: int  # pixels of a working photo
    step_area: int  # pixels rendered in one training step
    passes: float  # steps, as a multiple of those that would render each pixel of the capture once
    min_steps: int
    gaussians: int  # the budget, for each 100 photos or fewer
    landmarks: int  # likewise
    harmonic_degree: int
    stereo: bool = True  # whether depth is matched densely before training
    new_views: int = 0  # that are rendered for their descriptors, for each 100 photos or fewer


PRESETS = {
    "fast": Preset(800_000, 80_000, 1.0, 250, 40_000, 15_000, 0, stereo=False),
    "default": Preset(800_000, 80_000, 4.0, 1_000, 80_000, 25_000, 0, new_views=120),
    "best": Preset(2_000_000, 120_000, 20.0, 3_000, 160_000, 50_000, 1, new_views=300),
}
LONGER = 2


def choose_preset(choice: str | Preset, compact: bool) -> Preset:
    preset = PRESETS[choice] if isinstance(choice, str) else choice
    if not compact:
        return preset
    # Its renders must stand in for the photos, so it is trained for longer.
    longer = replace(preset, passes=LONGER * preset.passes, min_steps=LONGER * preset.min_steps)
    return replace(longer, gaussians=30_000, landmarks=10_000, harmonic_degree=0)


def budget(per_hundred_photos: int, photos: int) -> int:
    return round(per_hundred_photos * max(1, photos / 100))
