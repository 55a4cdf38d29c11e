"""The two averages by which headers describe a field."""

import numpy as np

from certmc.exact.gauge import mean_plaquette


def averages(links: np.ndarray) -> dict[str, float]:
    trace = np.diagonal(links.real, axis1=-2, axis2=-1).mean()
    return {"plaquette": mean_plaquette(links), "link_trace": float(trace)}
