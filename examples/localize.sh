#!/bin/sh
# Usage: localize.sh http://127.0.0.1:8000 MAP PHOTO ["PINHOLE 640 480 525 525 320 240"]
curl --silent --show-error --fail-with-body \
    --header "Authorization: Bearer ${WHERESPLAT_API_KEY:-none}" \
    --form "image=@-" --form-string "camera=${4:-}" \
    "$1/v1/maps/$(printf %s "$2" | sed 's/ /%20/g')/localize" <"$3"
