"""What building and extending a map found, as plain JSON. A file's is checked by these types."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from wheresplat.maps.bounds import Count, Number, Size, of_length


class CheckedView(TypedDict):
    """It has either errors, or the reason that it was not localized."""

    name: str
    error: Size | None  # in the world's units
    deg: Size | None
    reason: str | None


class SelfCheck(TypedDict):
    """A median is None if most views were not localized."""

    views: Annotated[Count, Field(gt=0)]
    localized: Count
    median_error: Size | None
    median_deg: Size | None
    results: list[CheckedView]


class VisitPlacement(TypedDict):
    """The covariance of a shift, a rotation and a scaling about the centre, in the map's frame."""

    centre: Annotated[list[Number], of_length(3)]
    covariance: Annotated[list[Annotated[list[Number], of_length(7)]], of_length(7)]


class Visit(VisitPlacement):
    keyframes: Annotated[list[Count], of_length(2)]  # the start and stop of those that it added


class Record(TypedDict, total=False):
    left_out: dict[str, str]  # photo name -> why
    check: SelfCheck | None
    visits: list[Visit]
