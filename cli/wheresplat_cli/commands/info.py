"""`wheresplat info`."""

from wheresplat_cli.options import AsJson, MapPath
from wheresplat_cli.summary import show_summary
from wheresplat_cli.terminal import show_json


def info(map_path: MapPath, as_json: AsJson = False) -> None:
    """Describe a map, and check that its file is intact."""
    from wheresplat.maps.info import MapInfo

    site = MapInfo.read(map_path)
    if as_json:
        show_json({**site.describe(), "record": site.record})
    else:
        show_summary(site, map_path)
