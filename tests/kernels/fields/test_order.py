import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import certmc as mc
from certmc.kernels.fields.order import Order


@given(st.integers(2, 40), st.booleans(), st.sampled_from([2, 3, 64]), st.integers(1, 9), st.data())
def test_any_sharing_keeps_each_site_after_its_earlier_neighbours(
    side, wraps, width, threads, data
):
    model = mc.Phi4(mc.cubic((side, width, width), (wraps, True, True), "keep"), m2=1)
    free = np.array([True] + [data.draw(st.integers(0, 4)) > 0 for _ in range(side - 1)])
    order = Order.of(model, np.broadcast_to(free[:, None, None, None], (side, width, width, 1)))
    order = order.reversed() if data.draw(st.booleans()) else order
    visits, bounds, stages = order.shares(threads)
    assert sorted(visits[:, 0]) == order.bounds[:-1].tolist()
    when = {}  # by tile: its place in the order, and its stage, share and visit
    for stage, (first, end) in enumerate(stages):
        for share in range(first, end):
            for visit in range(bounds[share], bounds[share + 1]):
                for item in range(*visits[visit]):
                    when[order.items[item, 0]] = item, stage, share, visit
    line = model.tiling.places[:, 0, 0] // 8
    for x in range(not wraps, side):
        if free[x] and free[x - 1]:
            earlier, later = sorted([when[line[x]], when[line[x - 1]]])
            assert earlier[1] < later[1] or (earlier[1:3] == later[1:3] and earlier[3] < later[3])
