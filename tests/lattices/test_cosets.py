import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from certmc.lattices.cosets import Cosets


@given(st.lists(st.sampled_from([2, 3, 4, 6, 8, 10, 11]), min_size=2, max_size=4))
def test_a_tile_has_one_parity_and_its_neighbours_are_one_tile(shape):
    cosets = Cosets(tuple(shape))
    assert sorted(cosets.sites.ravel()) == list(range(np.prod(shape)))
    parities = np.sum(np.unravel_index(cosets.sites, shape), axis=0) % cosets.halves
    assert (np.arange(len(parities)) // cosets.tiles == parities.T).all()
    for axis, step in enumerate(np.eye(len(shape), dtype=int)):
        tiles, orders = cosets.neighbours(step)
        found = cosets.sites[tiles[:, None], cosets.orders[orders, : cosets.lanes]]
        ahead = np.roll(np.arange(cosets.sites.size).reshape(shape), -1, axis)
        assert (found == ahead.ravel()[cosets.sites]).all()


def test_sides_of_six_fill_every_lane():
    assert Cosets((6, 6, 6, 6)).lanes == 8
