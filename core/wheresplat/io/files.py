"""Reading and writing whole files, with errors that name the file."""

import contextlib
import os
import secrets
from pathlib import Path

from wheresplat.errors import InputError


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def check_writable(path: Path) -> None:
    """Fail now, rather than after long work, if `write_atomically` could not write here."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


def write_atomically(path: Path, data: bytes, like: Path | None = None) -> None:
    """Whatever happens, `path` holds its old content or all of the new.

    It keeps its permissions, or takes those of the file that it is to be `like`.
    """
    check_writable(path)
    path = path.resolve()  # write through a link, not over it
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            if (like := like or path).exists():
                partial.chmod(like.stat().st_mode)  # a private file stays private
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
