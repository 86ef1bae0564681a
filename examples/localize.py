"""Usage: python localize.py http://127.0.0.1:8000 MAP PHOTO ["PINHOLE 640 480 525 525 320 240"]"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx


def localize(server: str, map_name: str, photo: str, camera: str = "") -> Any:
    """The reply, whose "status" is "localized" or "not_localized"."""
    for _ in range(3):
        response = httpx.post(
            f"{server}/v1/maps/{quote(map_name, safe='')}/localize",
            files={"image": Path(photo).read_bytes()},
            data={"camera": camera},
            headers={"X-API-Key": os.environ.get("WHERESPLAT_API_KEY", "")},
            timeout=30,
        )
        if response.status_code != 503:
            break
        time.sleep(float(response.headers["Retry-After"]))
    if response.is_error:
        raise RuntimeError(response.json()["message"])
    return response.json()


if __name__ == "__main__":
    print(json.dumps(localize(*sys.argv[1:])))
