"""`locate`'s work: photos one by one, or a video's frames with tracking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from wheresplat import Camera, InputError, Localized, Localizer, Video, track_video
from wheresplat.localize.request import MapRequest
from wheresplat.localize.result import Result
from wheresplat.localize.tracking import TruncatedVideo
from wheresplat_cli.batch import Outcome, localize_each
from wheresplat_cli.outputs import PoseFiles
from wheresplat_cli.progress import progress_display
from wheresplat_cli.replies import reply_of, reply_text
from wheresplat_cli.terminal import note, show, show_json


@dataclass(frozen=True)
class Locating:
    localizer: Localizer
    request: MapRequest
    intrinsics: Path | None
    cameras: Mapping[str, Camera]  # those that it lists
    files: PoseFiles
    as_json: bool

    def photos(self, photos: Mapping[str, Path], given: Sequence[Path]) -> None:
        def localize(name: str) -> Result:
            return self.localizer.localize(photos[name], self._camera(name), **self.request.hints)

        def report(name: str, outcome: Outcome) -> None:
            if isinstance(outcome, InputError) and given == [photos[name]]:
                raise outcome
            self._report(name, outcome)

        outcomes = localize_each(self.localizer, [*photos], localize, report)
        errors = {n: e for n, e in zip(photos, outcomes, strict=True) if isinstance(e, InputError)}
        if len(errors) == len(photos):
            raise InputError(f"none of the photos could be used: {next(iter(errors.values()))}")
        self.files.write()
        if len(photos) > 1:
            found = sum(isinstance(outcome, Localized) for outcome in outcomes)
            unusable = f"; {len(errors)} could not be used" if errors else ""
            note(f"Localized {found} of {len(photos)} photos{unusable}")
        if not {photos[name] for name in errors}.isdisjoint(given):
            raise typer.Exit(1)

    def video(self, name: str, path: Path) -> None:
        video, found, tracked, truncation = Video(path), 0, 0, None
        results = track_video(self.localizer, video, self._camera(name), **self.request.hints)
        self.localizer.warm_up()
        with progress_display() as progress:
            try:
                for frame, result in results:
                    self._report(f"{name}/{frame.name}", result, time=round(frame.time, 6))
                    progress("Localizing", video.read, max(video.listed_frames, video.read))
                    if isinstance(result, Localized):
                        found, tracked = found + 1, tracked + result.tracked
            except TruncatedVideo as error:
                truncation = error
        self.files.write()
        note(f"Localized {found} of {video.read} frames, {tracked} of them by tracking")
        if truncation:
            raise truncation

    def _camera(self, name: str) -> Camera | None:
        if self.intrinsics and name not in self.cameras:
            raise InputError(f"{self.intrinsics} has no line for {name}")
        return self.cameras.get(name, self.request.camera)

    def _report(self, name: str, outcome: Outcome, **extra: float) -> None:
        reply = reply_of(outcome, self.request)
        line = {"image": name, **extra, **reply}
        self.files.add(outcome, line)
        if self.as_json:
            show_json(line)
        else:
            show(reply_text(name, reply))
