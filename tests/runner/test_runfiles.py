import pytest

import certmc as mc
from certmc.runner.runfile import read_job

TEXT = """
[lattice]
kind = "square"
shape = [6, 6]

[model]
kind = "ising"
temperature = 2.5
terms = [{offsets = [[0, 0], [1, 0], [0, 1]], coupling = 0.3}]

[[kernel]]
kind = "slmc"
move = "swendsen_wang"
surrogate = {j1 = 1.1}

[run]
seed = 1
draws = 50
"""


def run(tmp_path, text):
    (tmp_path / "job.toml").write_bytes(text.encode())
    return mc.run(tmp_path / "job.toml")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.upper(),
        TEXT.replace("[[kernel]]", "[kernel]").replace("swendsen_wang", "Swendsen-Wang"),
    ],
)
def test_a_run_file_is_the_python_call(tmp_path, text):
    term = mc.Term(offsets=[(0, 0), (1, 0), (0, 1)], coupling=0.3)
    model = mc.Ising(mc.square((6, 6)), temperature=2.5, terms=[term])
    direct = mc.sample(
        model, mc.SLMC(move="swendsen_wang", surrogate={"j1": 1.1}), seed=1, draws=50
    )
    assert run(tmp_path, text).identity == direct.identity


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "temperature",
            "temprature",
            r"\[model\] unknown key 'temprature'. Did you mean 'temperature'",
        ),
        ("[run]", "[runs]", "Did you mean 'run'"),
        ("draws", "draw", r"\[run\] .* Did you mean 'draws'"),
        ('"slmc"', '"slcm"', r"\[\[kernel\]\] 1: .* Did you mean 'slmc'"),
        ("{j1", "{jj1", "Did you mean 'j1'"),
        ('"swendsen_wang"', '"swendsen"', "move: must be 'wolff'"),
        ('"square"', '"sqare"', "kind: must be 'chain'"),
        ('kind = "ising"', "", "kind is missing"),
        ("2.5", "2,5", "line 8.*decimal point"),
        ("2.5", "-2.5", "temperature: must be"),
        ("draws = 50", "draws = 50.5", "draws: must be a valid integer"),
        ("draws = 50", 'start = "warm"', "start must be separated"),
        ("seed = 1", "seed = 1\nSeed = 2", "given twice"),
        ("[6, 6]", "[6, 6]\nsites = 36", "sites does not apply"),
        ("[model]", "[run.model]", r"\[model\] must be given"),
    ],
)
def test_a_mistake_is_named_before_sampling(tmp_path, old, new, message):
    with pytest.raises(mc.InputError, match=message):
        run(tmp_path, TEXT.replace(old, new))


def test_an_edge_list_is_found_beside_its_run_file(tmp_path):
    (tmp_path / "bonds.csv").write_text("0,1,2\n1,2,-1\n")
    text = '[lattice]\nkind = "graph"\nedges = "bonds.csv"\n'
    text += '[model]\nkind = "ising"\nbeta = 1\nj1 = 0.5'
    (tmp_path / "job.toml").write_text(text)
    assert mc.energy(read_job(tmp_path / "job.toml").model, [1, 1, -1]) == -1.5
    stored = mc.run(tmp_path / "job.toml", out=tmp_path / "run")
    (tmp_path / "bonds.csv").unlink()
    assert mc.load(tmp_path / "run").model.record() == stored.model.record()
