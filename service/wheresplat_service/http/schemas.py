"""The replies other than a query's, as OpenAPI describes them."""

from typing import Any

from pydantic import BaseModel, Field

from wheresplat.localize.reply import MapUsed


class MapInfo(MapUsed):
    earth: dict[str, Any] | None
    features: str
    gaussians: int
    landmarks: int
    keyframes: int
    camera_bounds: dict[str, list[float]]
    loaded: bool


class MapList(BaseModel):
    maps: list[MapInfo]


class Plan(BaseModel):
    image: str = Field(description="A data URL of the map seen from above.")
    pixels_from_world: list[list[float]] = Field(description="2x4, for points [x, y, z, 1].")
    cameras: list[list[float]] = Field(
        description="Where the mapping photos were taken, in pixels."
    )


class Health(BaseModel):
    status: str
