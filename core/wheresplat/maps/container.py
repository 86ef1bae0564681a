"""Named arrays and a JSON header in one checksummed safetensors file."""

import contextlib
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from wheresplat.errors import InputError
from wheresplat.io.files import write_atomically
from wheresplat.maps.header import check_header, check_rigid

Arrays = dict[str, NDArray[Any]]
KEY = "wheresplat"  # the only metadata key: safetensors orders several at random
FORMAT = 3
VERSION_LENGTH = 16  # hex digits of the checksum


@dataclass(frozen=True, eq=False)
class Container:
    header: dict[str, Any]
    arrays: Arrays  # named "section.field"

    def section(self, name: str) -> Arrays:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def checksum(self) -> str:
        digest = hashlib.sha256(json.dumps(self.header, sort_keys=True).encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def write(self, path: Path) -> None:
        write_atomically(path, safetensors.numpy.save(*self._content()))

    def dump(self, path: Path) -> None:
        """As `write`, without two copies in memory, for a file that a kill may leave damaged."""
        arrays, metadata = self._content()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            mode = path.stat().st_mode  # safetensors would make it private
            safetensors.numpy.save_file(arrays, path, metadata)
            path.chmod(mode)
        except (OSError, safetensors.SafetensorError) as error:
            with contextlib.suppress(OSError):
                path.unlink()
            raise InputError(f"cannot write {path}: {error}") from error

    def _content(self) -> tuple[Arrays, dict[str, str]]:
        metadata = {KEY: json.dumps({**self.header, "checksum": self.checksum()})}
        return {name: np.asarray(array, order="C") for name, array in self.arrays.items()}, metadata


def flatten(**sections: Arrays) -> Arrays:
    return {f"{name}.{k}": v for name, section in sections.items() for k, v in section.items()}


def read_container(path: Path) -> tuple[Container, str]:
    """The file's content and its checksum, verified."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[KEY])
            checksum = header.pop("checksum")
            container = Container(header, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a wheresplat map, or is cut short") from error
    if container.checksum() != checksum:
        raise InputError(f"{path} is corrupt: its content does not match its checksum")
    return container, checksum


def read_versioned(path: Path) -> tuple[Container, str]:
    """The content of a file whose format is known, and the map's version."""
    container, checksum = read_container(path)
    if (found := container.header.get("format")) not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has map format {found}, and this wheresplat reads {FORMAT}: upgrade it"
        )
    try:
        check_header(container.header)
        check_rigid(container.arrays["keyframes.cam_from_map"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not a valid map: {error}") from None
    return container, checksum[:VERSION_LENGTH]
