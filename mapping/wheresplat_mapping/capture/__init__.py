"""Reading what users start from."""

from wheresplat_mapping.capture.model import Capture, Frame
from wheresplat_mapping.capture.read import read_capture
from wheresplat_mapping.capture.readers.colmap_text import write_colmap_text

__all__ = ["Capture", "Frame", "read_capture", "write_colmap_text"]
