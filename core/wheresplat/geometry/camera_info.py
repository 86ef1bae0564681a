"""ROS camera_info: a calibration file, or a message as ROS 1 or 2 prints it."""

from typing import Any

import yaml

from wheresplat.errors import InputError

MAX_LENGTH = 20_000  # characters


def parse_camera_info(text: str) -> str:
    """The same camera as `MODEL width height params...`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a camera_info is at most {MAX_LENGTH} characters; give one message")
    try:
        # As text throughout: YAML 1.1 does not take 1e-05 for a number.
        document = next(yaml.load_all(text.removeprefix("%YAML:1.0").expandtabs(), yaml.BaseLoader))
        info = {key.lower(): value for key, value in document.items()}
    except (yaml.YAMLError, AttributeError, RecursionError, StopIteration) as error:
        raise InputError(
            f"the camera_info is not a YAML mapping: {' '.join(str(error).split())}"
        ) from None
    (width,), (height,) = (
        _numbers(info, "image_width", "width"),
        _numbers(info, "image_height", "height"),
    )
    matrix, terms = (
        _numbers(info, "camera_matrix", "k"),
        _numbers(info, "distortion_coefficients", "d"),
    )
    if len(matrix) != 9 or matrix[1] != 0 or matrix[6:] != [0, 0, 1]:
        raise InputError("the camera_info's matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    region = info.get("roi")
    if isinstance(region, dict) and region.get("width", "0") not in ("0", f"{width:.0f}"):
        raise InputError("the camera_info has a region of interest; calibrate the cropped picture")
    # ROS puts the first pixel's centre at (0, 0).
    linear = matrix[0], matrix[4], matrix[2] + 0.5, matrix[5] + 0.5
    # Printing a list instead would expand its aliases, of which a few lines can make billions.
    if not isinstance(name := info.get("distortion_model", ""), str):
        raise InputError("the camera_info's distortion_model is not a name")
    model, count = _model(name[:40].lower(), terms)
    return " ".join(map(str, [model, width, height, *linear, *(terms + [0.0] * count)[:count]]))


def _model(name: str, terms: list[float]) -> tuple[str, int]:
    if name in ("equidistant", "fisheye") and not any(terms[4:]):
        return "OPENCV_FISHEYE", 4
    if name not in ("plumb_bob", "rational_polynomial", "") or any(terms[8:]):
        raise InputError(
            f"the distortion model {name!r} with {len(terms)} terms is not supported; use "
            "plumb_bob, rational_polynomial or equidistant"
        )
    return ("FULL_OPENCV", 8) if any(terms[4:]) else ("OPENCV", 4) if any(terms) else ("PINHOLE", 0)


def _numbers(info: dict[str, Any], in_file: str, in_message: str) -> list[float]:
    value: Any = info.get(in_file, info.get(in_message))
    value = value.get("data") if isinstance(value, dict) else value
    scalar = in_message in ("width", "height")
    try:
        if scalar == isinstance(value, list):
            raise TypeError
        return [float(number) for number in ([value] if scalar else value)]
    except (TypeError, ValueError):
        raise InputError(f"the camera_info has no valid {in_file} (or {in_message})") from None
