"""A reply as a line of text."""

from collections.abc import Mapping
from typing import Any

from wheresplat import Camera, InputError
from wheresplat.localize.reply import ErrorReply, LocalizedReply, Placement, Reply
from wheresplat.localize.request import Request
from wheresplat.localize.result import Result


def reply_of(outcome: Result | InputError, request: Request | None = None) -> Reply | ErrorReply:
    if isinstance(outcome, InputError):
        return {"status": "error", "message": str(outcome)}
    return request.reply(outcome) if request else outcome.to_dict()


def reply_text(name: str, reply: Reply | ErrorReply) -> str:
    if reply["status"] == "error":
        return f"{name}  error: {reply['message']}"
    if reply["status"] == "not_localized":
        return f"{name}  not localized ({reply['reason']}): {reply['message']}"
    parts = [name, _placement_text(reply)]
    if earth := reply.get("earth"):
        parts.append(f"{earth_text(earth)}, heading {earth['heading']:.1f}")
    if tracking := reply.get("map_from_tracking"):
        parts.append(f"map_from_tracking {_placement_text(tracking)}")
    parts += [f"anchor {point_text(anchor)}" for anchor in reply.get("anchors", ())]
    if (used := reply["camera"])["source"] == "estimated":
        camera = Camera(used["model"], used["width"], used["height"], tuple(used["params"]))
        parts.append(f"estimated focal length {camera.focal.mean():.1f} px")
    return "  ".join([*parts, effort_text(reply)])


def effort_text(reply: LocalizedReply) -> str:
    tracked = "tracked, " if reply["tracked"] else ""
    return f"({tracked}{reply['inliers']} inliers, {reply['timings_ms']['total']:.0f} ms)"


def point_text(point: Mapping[str, Any]) -> str:
    return "{x:.4f} {y:.4f} {z:.4f}".format(**point)


def earth_text(place: Mapping[str, Any]) -> str:
    return "earth {latitude:.8f} {longitude:.8f} {height:.2f} m".format(**place)


def _placement_text(placement: Placement) -> str:
    orientation = "{x:.5f} {y:.5f} {z:.5f} {w:.5f}".format(**placement["orientation"])
    return f"position {point_text(placement['position'])}  orientation xyzw {orientation}"
