"""The maps being served: all known by their signatures, and some loaded.

Only the worker calls what loads or changes a map, and it runs a change alone, so a query never
sees half of one.
`entries` is replaced rather than changed, so any thread may read it.
"""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from starlette.exceptions import HTTPException

from wheresplat import InputError, Localizer, Map
from wheresplat.localize.atlas import Signature
from wheresplat_service.errors import unavailable
from wheresplat_service.logs import log
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.coverage import Coverage
from wheresplat_service.registry.store import MapFile, find_maps, publish
from wheresplat_service.settings import Settings


@dataclass(frozen=True, eq=False)
class Entry:
    """What is kept of a map whether or not it is loaded."""

    file: MapFile
    description: dict[str, Any]
    signature: Signature
    coverage: Coverage | None  # of a georeferenced map


class Registry:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.entries: Mapping[str, Entry] = {}
        self.warm = False  # a real query has run
        self._settings, self._metrics = settings, metrics
        self._loaded: dict[str, Localizer] = {}  # the least recently used first
        self._seen: dict[str, MapFile] = {}  # every file looked at, good or not
        self._opening = threading.Lock()  # on a GPU, several queries run at once
        metrics.maps.set_function(lambda: len(self.entries))

    def entry(self, name: str) -> Entry:
        if (entry := self.entries.get(name)) is None:
            raise HTTPException(404, f"there is no map named {name[:100]!r}; see /v1/maps")
        return entry

    def loaded(self) -> set[str]:
        return set(self._loaded)

    def describe(self, entry: Entry) -> dict[str, Any]:
        return {**entry.description, "loaded": entry.description["name"] in self.loaded()}

    def loaded_first(self) -> list[tuple[str, Entry]]:
        """A search among maps borrows the first one's extractor, which should cost no load."""
        return sorted(self.entries.items(), key=lambda item: item[0] not in self._loaded)

    def open(self, name: str) -> Localizer:
        with self._opening:
            return self._open(name)

    def follow(self, entries: Mapping[str, Entry]) -> None:
        """Serve what another registry found, in place of looking at the files."""
        self.entries = entries
        for name, localizer in list(self._loaded.items()):
            if name not in entries or entries[name].description["version"] != localizer.map.version:
                del self._loaded[name]
        self._fit_budget()

    def set_aside(self, name: str) -> None:
        """A map that would not load. The next refresh gives it another chance."""
        self._forget(name)
        self._seen.pop(name, None)

    def is_stale(self) -> bool:
        return find_maps(self._settings.maps) != self._seen

    def refresh(self, starting: bool = False) -> list[InputError]:
        """Follow the files on disk. A bad one is reported, and displaces no loaded map."""
        files, errors = find_maps(self._settings.maps), []
        for name in self.entries.keys() - files.keys():
            self._forget(name)
        for name, file in files.items():
            if file == self._seen.get(name):
                continue
            try:
                site = Map.load(file.path)
                # At the start, trying every map would take too long.
                if not starting and (localizer := self._check(site, file.path)):
                    self._keep(localizer)
                self._enter(site, file)
            except InputError as error:
                if starting and file.path in self._settings.maps:
                    raise  # it was asked for by name
                errors.append(error)
        self._seen = files
        return errors

    def warm_up(self) -> None:
        if self.entries:
            self.open(next(iter(self.entries))).warm_up()
            self.warm = True

    def install(self, name: str, upload: Path, path: Path) -> Entry:
        """Serve an uploaded file from `path`, once it has answered a query."""
        try:
            site = replace(Map.load(upload), name=name)
            localizer = self._check(site, upload)
        except InputError as error:
            raise InputError(str(error).replace(str(upload), "the upload")) from None
        file = publish(upload, path)
        self._seen = {**self._seen, name: file}
        if localizer:
            self._keep(localizer)
        self._enter(site, file)
        return self.entries[name]

    def remove(self, name: str) -> None:
        self.entry(name).file.path.unlink(missing_ok=True)
        self._forget(name)

    def prove(self, site: Map) -> Localizer:
        try:
            localizer = Localizer(site, device=self._settings.device)
            localizer.warm_up()
        except Exception as error:  # a sound checksum says nothing of what was summed
            log("map unusable", logging.WARNING, map=site.name, trace=True)
            raise InputError(f"the map {site.name!r} cannot answer a query") from error
        self._metrics.loads.inc()
        self.warm = True
        return localizer

    def _open(self, name: str) -> Localizer:
        entry = self.entry(name)
        if (localizer := self._loaded.get(name)) is None:
            try:
                site = Map.load(entry.file.path)
                localizer = Localizer(site, device=self._settings.device)
                if localizer.device.type == "cuda":  # or it would never have its graphs
                    localizer.warm_up()
            except (MemoryError, torch.OutOfMemoryError):
                self._loaded.clear()
                raise unavailable(f"there was no memory for the map {name!r}; try again") from None
            except Exception:
                log("map not loaded", logging.ERROR, map=name, trace=True)
                self.set_aside(name)
                raise unavailable(f"the map {name!r} could not be loaded") from None
            if site.version != entry.description["version"]:
                self._enter(site, entry.file)
            self._metrics.loads.inc()
        self._keep(localizer)
        return localizer

    def _check(self, site: Map, path: Path) -> Localizer | None:
        """Prove a new file's map. Its localizer, if this process is to hold it."""
        return self.prove(site)

    def _enter(self, site: Map, file: MapFile) -> None:
        entry = Entry(file, site.describe(), Signature.of(site), Coverage.of(site))
        self.entries = dict(sorted({**self.entries, site.name: entry}.items()))
        log("map added", map=site.name, version=site.version)

    def _forget(self, name: str) -> None:
        self.entries = {key: entry for key, entry in self.entries.items() if key != name}
        self._loaded.pop(name, None)
        self._fit_budget()
        log("map removed", map=name)

    def _keep(self, localizer: Localizer) -> None:
        known = self._loaded.pop(localizer.map.name, None) is localizer
        self._loaded[localizer.map.name] = localizer
        if not known:
            self._fit_budget()

    def _fit_budget(self) -> None:
        total = sum(localizer.nbytes for localizer in self._loaded.values())
        while total > self._settings.memory_mb * 10**6 and len(self._loaded) > 1:
            total -= self._loaded.pop(next(iter(self._loaded))).nbytes
        self._metrics.loaded_bytes.set(total)
