"""The cameras and poses of a map's original photos, as a COLMAP model or a transforms.json."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.maps.map import Map
from wheresplat_mapping.capture.readers.transforms import encode_transforms
from wheresplat_mapping.export.landmarks import landmark_colours

View = tuple[str, Camera, Pose]  # a photo's name, camera and cam_from_world


def export_cameras(site: Map, output: str | PathLike[str], *, device: str = "auto") -> None:
    """A transforms.json if the name ends in .json, and otherwise a folder with a COLMAP model."""
    path = Path(output)
    # The usual names are those of the capture's own poses, which may hold more than we write.
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists, and cameras are never written over anything")
    views = [(k.name, k.source, site.to_world(k.cam_from_map)) for k in site.keyframes]
    if path.suffix.lower() == ".json":
        write_atomically(path, encode_transforms(views))
    elif path.suffix.lower() in (".ply", ".glb", ".txt", ".bin"):
        raise InputError(f"cameras go in a .json file or a folder, and {path} names neither")
    else:
        check_writable(path / "images.bin")
        for name, data in _colmap_files(site, views, device).items():
            write_atomically(path / name, data)


def _colmap_files(site: Map, views: list[View], device: str) -> dict[str, bytes]:
    """Binary, because COLMAP cuts a name in a text model at its first space."""
    from wheresplat_mapping.sfm.colmap import pycolmap  # which only this export needs

    model, seen = pycolmap.Reconstruction(), site.observations
    cameras = {camera: n for n, camera in enumerate(dict.fromkeys(v[1] for v in views), 1)}
    for camera, number in cameras.items():
        model.add_camera_with_trivial_rig(pycolmap.Camera(**asdict(camera), camera_id=number))
    tracks = [pycolmap.Track() for _ in site.points]
    for index, (name, camera, pose) in enumerate(views):
        rows = np.flatnonzero(seen.keyframes == index)
        pixels = camera.project(site.keyframes[index].camera.unproject(seen.pixels[rows]))
        image = pycolmap.Image(
            name=name, keypoints=pixels, camera_id=cameras[camera], image_id=index + 1
        )
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose.matrix[:3]))
        for keypoint, landmark in enumerate(seen.landmarks[rows]):
            tracks[landmark].add_element(index + 1, keypoint)
    points, colours = site.world_from_map.apply(site.points), landmark_colours(site, device)
    for point, track, colour in zip(points, tracks, colours, strict=True):
        model.add_point3D(point, track, colour)
    model.update_point_3d_errors()
    with TemporaryDirectory() as folder:
        model.write_binary(folder)
        # Readers take a model to be there once its images are.
        files = sorted(Path(folder).iterdir(), key=lambda file: file.stem == "images")
        return {file.name: file.read_bytes() for file in files}
