"""Reading what users start from into posed photos."""

from wheresplat_mapping.capture.colmap_text import write_colmap_text
from wheresplat_mapping.capture.frames import Capture, Frame
from wheresplat_mapping.capture.read import read_capture

__all__ = ["Capture", "Frame", "read_capture", "write_colmap_text"]
