"""Random models with q values at each site."""

from hypothesis import assume
from hypothesis import strategies as st
from support import WARM, couplings, lattices

import certmc as mc

DISORDERS = [None, None, *({"distribution": each} for each in ("bimodal", "gaussian", "diluted"))]


@st.composite
def multistate_models(draw, sites_for, counts=(2, 3, 4, 5, 6), temperatures=WARM):
    """`sites_for(q)` gives the most sites, and the fewest."""
    kind = draw(st.sampled_from([mc.Potts, mc.Clock, mc.BlumeCapel]))
    q = 3 if kind is mc.BlumeCapel else draw(st.sampled_from(counts))
    own = {"crystal_field": 2 * draw(couplings())} if kind is mc.BlumeCapel else {"q": q}
    lattice = draw(lattices(*sites_for(q)))
    model = kind(lattice, temperature=draw(temperatures), j1=0.0, field=draw(couplings()), **own)
    options = [{name: draw(couplings()) or float(name == "j1")} for name in ("j1", "j2", "j3")]
    for option in [*options, {"disorder": draw(st.sampled_from(DISORDERS))}]:
        try:
            model = model.replace(**option)
        except mc.InputError:
            continue
    assume(model.j1)
    return model


def enumerable(q):
    return {2: 6, 3: 4, 4: 4}.get(q, 3), 3
