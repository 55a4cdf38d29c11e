"""An ensemble's stored configurations, each as a gauge file."""

import itertools
from pathlib import Path

from certmc.ensemble.export_request import ExportRequest
from certmc.ensemble.gauge_files.formats import FORMATS
from certmc.ensemble.gauge_files.writing import require_vacant, write_gauge
from certmc.errors import InputError
from certmc.models.fields.gauge import Gauge


def export_configurations(request: ExportRequest) -> list[Path]:
    """Into the folder `to`. A lone one becomes the file `to`, if that has the format's suffix."""
    ensemble, model, format = request.ensemble, request.ensemble.model, request.format
    if not (isinstance(model, Gauge) and model.wraps == (True,) * 4):
        raise InputError(
            f"{format.upper()} files hold periodic gauge fields in four dimensions, and this is "
            f"{model.describe()}. In Python, `configurations()` gives its arrays"
        )
    configurations, suffixes = ensemble.configurations(), FORMATS[format].SUFFIXES
    kept = list(enumerate(configurations.draws.tolist()))
    if not kept:
        raise InputError("no configurations were stored. Sample with a smaller save_every")
    chosen = [(number, draw) for number, draw in kept if draw in request.draws]
    if not chosen:
        raise InputError(
            f"no configuration was stored in draws {request.draws.start}:{request.draws.stop}. "
            f"There is one every {kept[0][1] + 1}, from draw {kept[0][1]} to draw {kept[-1][1]}"
        )
    sources = {
        request.to / f"chain{chain}.{draw:06d}{suffixes[0]}": (chain, number, draw)
        for chain, (number, draw) in itertools.product(range(ensemble.chains), chosen)
    }
    if len(sources) == 1 and request.to.suffix.lower() in suffixes and not request.to.is_dir():
        sources = {request.to: sources.popitem()[1]}
    for path in sources:
        require_vacant(path, request.overwrite)
    return [
        write_gauge(
            path,
            configurations[chain, number],
            format,
            request.precision,
            overwrite=request.overwrite,
            ensemble=f"certmc/{ensemble.identity}/chain{chain}",
            sequence_number=draw,
        )
        for path, (chain, number, draw) in sources.items()
    ]
