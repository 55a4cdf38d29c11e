import csv
import json
import shutil

import numpy as np
import pytest
from support import CRITICAL, assert_agrees

import certmc as mc
from certmc.ensemble.scaling import estimate_of
from certmc.ensemble.spreadsheet import csv_bytes
from certmc.report.tables import campaign_text

SIZES = [[6, 6], [12, 12], [24, 24]]


def run(scan, model=(), draws=2000, out=None, lattice=None, **more):
    tables = {
        "lattice": lattice or {"kind": "square", "shape": [4, 4]},
        "model": {"kind": "ising", **dict(model)},
        "scan": scan,
        "run": {"seed": 1, "draws": draws},
    }
    return mc.run(tables | more, out)


def test_both_ratios_give_onsager_s_temperature():
    scan = {"lattice.shape": SIZES, "model.temperature": np.linspace(2.15, 2.39, 5)}
    campaign = run(scan, {"measure": ["correlation_length"]})
    assert_agrees(campaign.critical(), CRITICAL, 0.015)
    assert_agrees(campaign.critical("correlation_length"), CRITICAL, 0.015)
    binder, length = campaign.scaling()
    assert binder["crossings"][-1]["method"] == "reweighting"
    assert_agrees(estimate_of(binder["collapse"]["nu"]), 1.0, 0.1)
    assert_agrees(estimate_of(length["crossings"][-1]["height"]), 0.905, 0.03)
    assert f"Tc = {campaign.critical()}" in campaign_text(campaign.summary())


def test_a_coupling_is_interpolated_and_an_antiferromagnet_uses_its_own_order():
    scan = {"lattice.shape": SIZES, "model.j1": np.linspace(-1.04, -0.96, 5)}
    campaign = run(scan, {"temperature": CRITICAL, "measure": ["staggered"]}, draws=4000)
    (found,) = campaign.scaling()
    assert (found["parameter"], found["observable"]) == ("model.j1", "staggered_binder")
    assert found["crossings"][-1]["method"] == "interpolation"
    assert_agrees(campaign.critical(), -1.0, 0.012)


def test_other_keys_each_get_a_critical_point_even_from_one_temperature():
    scan = {"lattice.shape": SIZES, "run.chains": [4, 5]}
    campaign = run(scan, {"temperature": 2.27}, draws=5000)
    assert_agrees(campaign.critical(chains=5), CRITICAL, 0.015)
    with pytest.raises(mc.InputError, match=r"2 critical points match.*chains"):
        campaign.critical()


@pytest.mark.parametrize(
    ("sizes", "temperatures", "draws", "reason"),
    [
        (SIZES[:2], [2.1, 2.25, 2.4], 2000, "only two sizes"),
        (SIZES, [3.0, 3.2, 3.4], 500, "do not cross"),
        ([[6, 6], [6, 12]], [2.2, 2.3], 100, "aspect ratio"),
        (SIZES, [2.2, 2.3], 5, "reliable points"),
    ],
)
def test_no_error_bar_is_given_without_grounds(sizes, temperatures, draws, reason):
    campaign = run({"lattice.shape": sizes, "model.temperature": temperatures}, draws=draws)
    assert reason in campaign.critical().reason
    assert reason in campaign_text(json.loads(json.dumps(campaign.summary(), allow_nan=False)))


def test_disorder_averages_are_those_of_the_enumerated_samples():
    model = {"beta": 0.6, "disorder": {"distribution": "gaussian", "seed": 3}}
    campaign = run({"model.disorder.sample": range(12)}, model, draws=4000)
    exact = [mc.Enumeration(each.model) for each in campaign]
    rows = {row["observable"]: row for row in campaign.averages()}
    for name in ("energy_per_site", "specific_heat"):
        values = np.array([each[name] for each in exact])
        assert rows[name]["error"] == pytest.approx(values.std(ddof=1) / np.sqrt(12), rel=0.1)
        assert abs(rows[name]["mean"] - values.mean()) < rows[name]["error"] / 3
    m2, m4 = (np.mean([each[name] for each in exact]) for name in ("m2", "m4"))
    binder, of_samples = 1 - m4 / (3 * m2**2), np.mean([each["binder"] for each in exact])
    assert abs(rows["binder"]["mean"] - binder) < abs(of_samples - binder) / 2
    assert "only 1 disorder" in campaign.select(sample=0).averages()[0]["reason"]


def test_tempered_samples_share_their_rungs_and_give_a_crossing():
    model = {"disorder": {"distribution": "diluted", "fraction": 0.02}}
    scan = {"lattice.shape": [[4, 4], [8, 8]], "model.disorder.sample": range(8)}
    campaign = run(scan, model, draws=1000, tempering={"range": [1.7, 2.8], "replicas": 5})
    assert {row["samples"] for row in campaign.averages()} == {8}
    (crossing,) = campaign.scaling()[0]["crossings"]
    # Dilution lowers Tc by the share 1.329 of the missing bonds, to first order.
    assert_agrees(estimate_of(crossing["position"]), CRITICAL * (1 - 1.329 * 0.02), 0.15)


def test_the_table_is_tidy_and_survives_csv(tmp_path):
    campaign = run({"lattice.shape": [[4, 4]], "model.field": [-0.5, 0.5]}, {"beta": 0.3}, 300)
    campaign.to_csv(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert len(rows) == len(campaign.table()) == 2 * len(campaign[0].model.observables.names)
    found = campaign.ensemble(field=-0.5).estimate(rows[0]["observable"])
    assert [rows[0][key] for key in ("lattice.shape", "model.field")] == ["4x4", -0.5]
    assert (rows[0]["mean"], rows[0]["error"]) == (found.mean, found.error)
    with pytest.raises(mc.InputError, match="Did you mean 'field'"):
        campaign.ensemble(feild=0.5)
    with pytest.raises(mc.InputError, match="2 sampled points match"):
        campaign.ensemble(shape=(4, 4))


def test_text_stays_text_in_csv():
    written = csv_bytes([{"a": "=1+1", "b": "007", "c": 'x,"y"', "d": -1.5, "e": None}])
    assert written.decode().splitlines()[1] == '"\'=1+1","007","x,""y""",-1.5,""'


def test_any_damage_to_a_campaign_is_named(tmp_path):
    whole = run({"model.beta": [0.2, 0.3]}, draws=20, out=tmp_path / "whole")
    assert mc.verify(whole.path)["points"] == 2
    first, second = (each.path.name for each in whole)

    def swap(path):
        for old, new in [(first, "spare"), (second, first), ("spare", second)]:
            (path / "points" / old).rename(path / "points" / new)

    def edit(path):
        index = path / "campaign.json"
        index.write_text(index.read_text().replace("0.3", "0.4"))

    damages = [
        (lambda path: (path / "points" / first / "segments/000001.h5").write_text(""), "000001.h5"),
        (lambda path: shutil.rmtree(path / "points" / second), "is missing"),
        (lambda path: (path / "campaign.json").unlink(), "campaign.json is missing"),
        (swap, "is not the ensemble"),
        (edit, "campaign.json does not match"),
    ]
    for number, (damage, message) in enumerate(damages):
        damage(path := shutil.copytree(whole.path, tmp_path / str(number)))
        for use in (mc.verify, lambda path: mc.load(path).table()):
            with pytest.raises(mc.IntegrityError, match=message):
                use(path)
