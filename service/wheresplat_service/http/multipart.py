"""A multipart form's parts, in memory: Starlette's own reader spools photos to the disk."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import lru_cache

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from wheresplat.errors import InputError

MAX_PARTS = 128
MAX_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Part:
    name: str
    data: bytes
    is_file: bool


async def read_parts(content_type: str, body: AsyncIterator[bytes]) -> list[Part]:
    reader = _Reader()
    try:
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _unreadable("its Content-Type has no boundary")
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: reader.header.append(data[start:end]),
                "on_header_value": lambda data, start, end: reader.value.append(data[start:end]),
                "on_header_end": reader.end_header,
                "on_part_data": lambda data, start, end: reader.data.append(data[start:end]),
                "on_part_end": reader.end_part,
            },
        )
        async for chunk in body:
            parser.write(chunk)
    except FormParserError:
        raise _unreadable("it is not valid multipart data") from None
    if reader.data or reader.disposition:
        raise _unreadable("it ends in the middle of a part")
    return reader.parts


@dataclass
class _Reader:
    """The pieces of the part that is arriving, and the parts before it."""

    parts: list[Part] = field(default_factory=list)
    header: list[bytes] = field(default_factory=list)  # its name
    value: list[bytes] = field(default_factory=list)
    data: list[bytes] = field(default_factory=list)
    disposition: bytes = b""

    def end_header(self) -> None:
        if b"".join(self.header).lower() == b"content-disposition":
            self.disposition = b"".join(self.value)
        self.header, self.value = [], []

    def end_part(self) -> None:
        if len(self.parts) == MAX_PARTS:
            raise _unreadable(f"it has more than {MAX_PARTS} parts")
        if len(self.disposition) > MAX_HEADER_BYTES:
            raise _unreadable("a part's Content-Disposition is too long")
        name, is_file = _read_disposition(self.disposition)
        self.parts.append(Part(name, b"".join(self.data), is_file))
        self.data, self.disposition = [], b""


@lru_cache(maxsize=64)  # a client repeats them in every request
def _read_disposition(header: bytes) -> tuple[str, bool]:
    options = parse_options_header(header)[1]
    if b"name" not in options:
        raise _unreadable("a part has no name in its Content-Disposition")
    return options[b"name"].decode(errors="replace"), b"filename" in options


def _unreadable(cause: str) -> InputError:
    return InputError(f"the form cannot be read: {cause}")
