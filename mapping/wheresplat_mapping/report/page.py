"""Filling in the page."""

import base64
from collections import defaultdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.errors import InputError
from wheresplat.geometry.picture import resize
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Keyframe
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.report import plan
from wheresplat_mapping.report.weak_places import find_weak_places, length_text

PAIRS = 6  # of render and photo
PICTURED_PLACES = 9
PICTURE_SIDE = 520  # pixels
PICTURE_QUALITY = 78


def write_report(site: Map, path: str | PathLike[str], *, device: str = "auto") -> None:
    """The page is made from the map alone, and needs no network or script."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):  # so that a slip replaces no map or photo
        raise InputError(f"a report's name must end in .html, which {path} does not")
    check_writable(path)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["length_text"] = partial(length_text, units=site.units)
    page = templates.get_template("page.html").render(
        site=site,
        plan=plan.draw_plan(site),
        width=plan.WIDTH,
        coverage_steps=plan.COVERAGE_STEPS,
        places=find_weak_places(site),
        pictured_places=PICTURED_PLACES,
        accuracy=_accuracy(site),
        left_out=_left_out(site),
        pairs=np.unique(np.linspace(0, len(site.keyframes) - 1, PAIRS).round().astype(int)),
        photo=partial(_photo, site),
        render=partial(_render, Renderer(site, device=device)),
    )
    write_atomically(path, page.encode(errors="backslashreplace"))


def _accuracy(site: Map) -> dict[str, Any] | None:
    check = site.record.get("check")
    if not check or not check["results"]:
        return None
    # Failures stay in the percentile; dropping them would flatter.
    errors = [np.inf if r["error"] is None else r["error"] for r in check["results"]]
    most = float(np.percentile(errors, 90, method="inverted_cdf"))
    worst = max(filter(np.isfinite, errors), default=0.0)
    return {**check, "most": most if np.isfinite(most) else None, "worst": worst}


def _left_out(site: Map) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, why in site.record.get("left_out", {}).items():
        names[why].append(name)
    return names


def _photo(site: Map, keyframe: int) -> str:
    return _data_url(np.dstack([site.picture(keyframe)] * 3))


def _render(renderer: Renderer, keyframe: Keyframe) -> str:
    cam_from_world = renderer.map.to_world(keyframe.cam_from_map)
    return _data_url(renderer.colour(keyframe.camera, cam_from_world))


def _data_url(rgb: Pixels) -> str:
    height, width = rgb.shape[:2]
    scale = min(1.0, PICTURE_SIDE / max(width, height))
    bgr = resize(rgb, (round(scale * width), round(scale * height)))[..., ::-1]
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, PICTURE_QUALITY])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
