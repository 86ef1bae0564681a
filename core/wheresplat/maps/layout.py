"""What a .wsmap file must hold, and how a file of an older format comes to hold it."""

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.features.base import DESCRIPTOR_SIZES
from wheresplat.maps.container import Container

# Each array's stored type and shape. A letter is a size that arrays must agree on.
LAYOUT: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "gaussians.means": ("float32", ("N", 3)),
    "gaussians.quaternions": ("float16", ("N", 4)),
    "gaussians.log_scales": ("float16", ("N", 3)),
    "gaussians.opacity_logits": ("float16", ("N",)),
    "gaussians.harmonics": ("float16", ("N", "H", 3)),
    "gaussians.marker_logits": ("float16", ("N",)),
    "gaussians.lights": ("float16", ("N", "A")),
    "background.harmonics": ("float32", (9, 3)),
    "field.codes": ("uint8", ("N", 32)),
    "trust.levels": ("uint8", ("N",)),
    "landmarks.gaussians": ("int32", ("L",)),
    "landmarks.normals": ("float16", ("L", 3)),
    "landmarks.covariances": ("float32", ("L", 6)),
    "landmarks.descriptors": ("int8", ("D", "S")),
    "landmarks.owners": ("int32", ("D",)),
    "rendered.descriptors": ("int8", ("R", "S")),
    "rendered.owners": ("int32", ("R",)),
    "observations.counts": ("uint16", ("L",)),
    "observations.keyframes": ("uint16", ("O",)),
    "observations.places": ("uint16", ("O", 2)),
    "keyframes.cam_from_map": ("float64", ("K", 3, 4)),
    "keyframes.jpeg_sizes": ("int64", ("K",)),
    "keyframes.jpeg_bytes": ("uint8", ("B",)),
}
OPTIONAL = {
    "gaussians.lights",
    "background.harmonics",
    "field.codes",
    "trust.levels",
    "rendered.descriptors",
    "rendered.owners",
}
PHOTOS = "keyframes.jpeg_bytes"  # which alone may be empty
# Arrays of row numbers, and the size that each must stay under.
REFERENCES = {
    "landmarks.gaussians": "N",
    "landmarks.owners": "L",
    "rendered.owners": "L",
    "observations.keyframes": "K",
}
MAX_KEYFRAMES = 2**16 - 1
MAX_LIGHTS = 64
MAX_VALUE = 1e18  # its square still fits float32
UPPER = [0, 1, 2, 4, 5, 8]  # of a flattened symmetric 3x3 matrix
FROM_UPPER = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]


def check_layout(container: Container) -> None:
    """Raises ValueError, LookupError or TypeError."""
    header, arrays = container.header, container.arrays
    sizes = {"K": len(header["keyframes"]), "S": DESCRIPTOR_SIZES[header["features"]]}
    for name, (dtype, shape) in LAYOUT.items():
        if name in OPTIONAL and name not in arrays:
            continue
        array = arrays[name]
        expected = tuple(
            sizes.setdefault(size, actual) if isinstance(size, str) else size
            for size, actual in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or array.shape != expected or (array.size == 0 and name != PHOTOS):
            raise ValueError(f"{name} has the wrong type or shape")
        if not max(float(array.max(initial=0)), -float(array.min(initial=0))) < MAX_VALUE:
            raise ValueError(f"{name} has a value that is not finite, or nearly so")
    for name, size in REFERENCES.items():
        if name in arrays and (arrays[name].min() < 0 or arrays[name].max() >= sizes[size]):
            raise ValueError(f"{name} refers to a row that does not exist")
    totals = arrays["keyframes.jpeg_sizes"].sum(), arrays["observations.counts"].sum()
    if (
        sizes["H"] not in (1, 4, 9, 16)
        or totals != (sizes["B"], sizes["O"])
        or arrays["keyframes.jpeg_sizes"].min() < 0
    ):
        raise ValueError("its sections disagree")
    if sizes["K"] > MAX_KEYFRAMES or sizes.get("A", 0) > MAX_LIGHTS:
        raise ValueError(f"it has over {MAX_KEYFRAMES:,} keyframes or {MAX_LIGHTS} lights")


def place_steps(container: Container, keyframes: Ints) -> Floats:
    """(O, 2) px: an observation's place is stored in 65,535ths of its keyframe's sides."""
    cameras = [entry["camera"] for entry in container.header["keyframes"]]
    sizes = np.array([(camera["width"], camera["height"]) for camera in cameras], float)
    steps: Floats = (sizes / (2**16 - 1))[keyframes]
    return steps


def tightened(container: Container) -> Container:
    """From plain observations and covariances, which is how format 1 stored them."""
    arrays = dict(container.arrays)
    count = len(arrays["landmarks.gaussians"])
    landmarks, keyframes = arrays.pop("observations.landmarks"), arrays["observations.keyframes"]
    if (np.diff(landmarks) < 0).any() or landmarks[-1] >= count or keyframes.min() < 0:
        raise ValueError("its sections disagree")
    places = arrays.pop("observations.pixels") / place_steps(container, keyframes)
    if not np.isfinite(places).all():
        raise ValueError("an observation is not finite")
    arrays |= {
        "landmarks.covariances": arrays["landmarks.covariances"].reshape(-1, 9)[:, UPPER],
        "observations.counts": np.bincount(landmarks, minlength=count).astype(np.uint16),
        "observations.keyframes": keyframes.astype(np.uint16),
        "observations.places": np.rint(places).clip(0, 2**16 - 1).astype(np.uint16),
    }
    return Container(container.header, arrays)
