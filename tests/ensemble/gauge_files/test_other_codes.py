"""Files that other codes wrote. They are not in the repository: see docs/gauge-files.md."""

import numpy as np
import pytest
from command_line import certmc
from gauge_bytes import OTHERS, flipped, needs_others, saved

import certmc as mc

pytestmark = needs_others
FILES = {  # shape, plaquette, and whether it has a checksum
    "lat.sample.l4444.ildg": ([4, 4, 4, 4], 0.594850158947, True),
    "lat.sample.l4448.foreign": ([4, 4, 4, 8], 0.569055724369, False),
    "milc_written_4448.nersc": ([4, 4, 4, 8], 0.608067222312, True),
    "t_nersc.cfg": ([4, 4, 4, 4], 0.038242289324, True),
    "t_dprec_ildg.lime": ([4, 4, 4, 4], 0.038242289410, True),
    "weak_field.lime": ([4, 4, 4, 8], 0.994804132267, True),
    "nersc.l8t4b3360": ([8, 8, 8, 4], 0.503866446950, True),
    "lqcdjl_su2_4444.ildg": ([4, 4, 4, 4], 0.477641263313, False),
}


@pytest.mark.parametrize("name", FILES)
def test_each_gives_its_plaquette_survives_a_round_trip_and_shows_damage(name):
    shape, plaquette, has_checksum = FILES[name]
    options = ["--shape", "4,4,4,4", "--group", "su2"] if "su2" in name else []
    found = certmc("inspect", str(OTHERS / name), *options, "--json")
    assert (found["shape"], "checksum" in found["verified"]) == (shape, has_checksum)
    assert found["plaquette"] == pytest.approx(plaquette, abs=1e-12)

    links = mc.read_gauge(OTHERS / name, shape).links
    for copy in ("copy.nersc", "copy.ildg"):
        assert np.array_equal(mc.read_gauge(mc.write_gauge(copy, links)), links)

    content = (OTHERS / name).read_bytes()
    damaged = saved(flipped(content, 8 * (len(content) // 16 * 8)))
    cause = "checksum" if has_checksum else "unitarity"
    assert cause in certmc("inspect", damaged, *options, code=3)
    assert "truncated" in certmc("inspect", saved(content[:-8]), *options, code=3)
