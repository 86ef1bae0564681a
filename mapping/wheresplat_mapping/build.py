"""Building a map from a capture."""

from os import PathLike
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.features.weights import load_weights
from wheresplat.maps.map import Map
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.pipeline.stages import Network, Stages
from wheresplat_mapping.pipeline.work import work_folder
from wheresplat_mapping.progress import Note, Progress, silent


def build_map(
    capture: str | PathLike[str],
    output: str | PathLike[str],
    options: BuildOptions | None = None,
    *,
    progress: Progress = silent,
    note: Note = lambda _: None,
) -> Map:
    """Map the capture, write the map to `output` and return it. `note` hears what was left out."""
    options, output = options or BuildOptions(), Path(output)
    with work_folder(output, options.work) as folder:
        stages = Stages(options, folder, progress, note)
        if not Path(capture).exists():  # before any download
            raise InputError(f"{capture} does not exist")
        network = _choose_network(options, note)
        source = stages.read(Path(capture))
        site = stages.map(source, network)
        stages.checked(site, source).save(output)
    return Map.load(output)


def _choose_network(options: BuildOptions, note: Note) -> Network:
    if options.features == "sift":
        return Network("sift", {})
    try:
        return Network("xfeat", load_weights(options.weights))
    except InputError as error:
        if options.features == "xfeat" or options.weights:
            raise
        note(f"Using SIFT, because {error}")
        return Network("sift", {})
