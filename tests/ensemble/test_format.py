"""Ensembles written by released versions must open, whole. Never write these fixtures again."""

from pathlib import Path

import numpy as np
import pytest

import certmc as mc

FIXTURES = sorted((Path(__file__).parent / "released").glob("*/*"))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_ensemble_opens(path):
    assert mc.verify(path)["verified"]
    opened = mc.load(path)
    for ensemble in opened if isinstance(opened, mc.Campaign) else [opened]:
        assert ensemble.summary()["draws"] == 20
        for replica in ensemble.replicas():
            configurations = replica.configurations()
            stored = replica.history("energy_per_site")[:, configurations.draws].ravel()
            fresh = [mc.energy(replica.model, each) for each in configurations]
            assert len(fresh) == 4
            assert np.allclose(fresh, stored * replica.model.site_count)


def test_there_are_fixtures():
    assert len(FIXTURES) >= 4
