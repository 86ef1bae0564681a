"""Reading what users start from."""

from wheresplat_mapping.capture.model import Capture, PosedPhoto
from wheresplat_mapping.capture.read import read_capture
from wheresplat_mapping.capture.readers.colmap_text import write_colmap_text

__all__ = ["Capture", "PosedPhoto", "read_capture", "write_colmap_text"]
