"""A gauge file as plain text."""

from certmc.columns import aligned
from certmc.ensemble.gauge_files.reading import GaugeFile


def gauge_file_text(found: GaugeFile) -> str:
    storage = f"{found.precision} bits, {found.byte_order}-endian, {found.rows} rows a link"
    facts = [
        ("File", f"{found.path}: {found.format.upper()}, {storage}"),
        ("Field", f"{found.group} on {'x'.join(map(str, found.shape))}"),
        ("Plaquette", f"{found.plaquette:.12f}"),
        ("Link trace", f"{found.link_trace:.12f}"),
        ("Unitarity", f"within {found.unitarity:.2g}"),
        ("Checksum", found.checksum or "none: the file has no checksum"),
        ("Verified", ", ".join(found.verified).replace("_", " ")),
    ]
    return "\n".join(aligned(facts))
