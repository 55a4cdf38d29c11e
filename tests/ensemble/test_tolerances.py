import numpy as np
import pytest
from support import assert_agrees

import certmc as mc
from certmc.ensemble.tolerances import line
from certmc.report.tables import campaign_text


def test_a_scan_over_tolerances_extrapolates_to_the_exact_value():
    fermions = {"kappa": 0.25, "flavours": 2}
    campaign = mc.run(
        {
            "lattice": {"kind": "square", "shape": [4, 4]},
            "model": {"kind": "gauge", "group": "u1", "beta": 2.0, "fermions": fermions},
            "kernel": {"kind": "hmc", "steps": 3},
            "scan": {"kernel.tolerance": [1e-4, 1e-5, 1e-8]},
            "run": {"seed": 1, "draws": 2000},
        }
    )
    assert_agrees(campaign.at_zero_tolerance("plaquette"), 0.7390116627627363, 0.002)
    assert [each.history("residual").max() <= 1e-8 for each in campaign] == [False, False, True]
    assert "At kernel.tolerance = 0" in campaign_text(campaign.summary())
    with pytest.raises(mc.InputError, match="two values or more"):
        campaign.at_zero_tolerance("plaquette", tolerance=1e-4)


def test_the_line_removes_a_bias_and_its_error_bar_covers():
    rng, tolerances, pulls = np.random.default_rng(1), [1e-3, 5e-4, 1e-4, 1e-6], []
    for _ in range(400):
        found = line([(at, mc.Estimate(rng.normal(1 + 200 * at, 0.01), 0.01)) for at in tolerances])
        pulls += [(found["mean"] - 1) / found["error"]] if found["reliable"] else []
    assert abs(np.mean(pulls)) < 0.2 and 0.85 < np.std(pulls) < 1.15
    assert found["shift"] == pytest.approx(0.2, abs=4 * found["shift_error"])


def test_points_on_no_line_give_no_estimate():
    bent = [(at, mc.Estimate(1 + (1e3 * at) ** 2, 0.001)) for at in (1e-3, 5e-4, 1e-6)]
    assert "on no line" in line(bent)["reason"]
    assert "fewer than two" in line(bent[:1])["reason"]
