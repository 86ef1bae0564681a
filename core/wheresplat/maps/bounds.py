"""The numbers that a map's header may hold."""

from typing import Annotated, Any

from pydantic import Field

from wheresplat.geometry.pose import MAX_COORDINATE

Number = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
Size = Annotated[float, Field(ge=0, lt=MAX_COORDINATE)]
Count = Annotated[int, Field(ge=0, lt=2**31)]


def of_length(count: int) -> Any:
    return Field(min_length=count, max_length=count)
