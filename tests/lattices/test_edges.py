import pytest

import certmc as mc

TRIANGLE = mc.graph([(0, 1, 1.0), (1, 2, -0.5), (2, 0, 2.0)])


def read(tmp_path, text, **options):
    path = tmp_path / "bonds.csv"
    path.write_bytes(text.encode())
    return mc.graph(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,1\n1,2,-0.5\n2,0,2",
        "\ufeff0,1,1\r\n1,2,-0.5\r\n2,0,2\r\n",
        "My bonds, 2 kinds\n\ni\tj\tJ\n0\t1\t1\n\t\t\n1\t2\t-0.5\n2\t0\t2\n",
        "0.0e+00 1.0e+00 1.0e+00\n1.0e+00 2.0e+00 -5.0e-01\n2.0e+00 0.0e+00 2.0e+00",
        "J,i,j\n1,0,1\n-0.5,1,2\n2,2,0",
        "from,Weight,to\n0,1,1\n1,-0.5,2\n2,2,0",
        "# a comment\n0 1  1  # another\n 1 2 -5e-1\n2 0 +2\n",
        '"i";"j";"J"\n"0";"1";"1"\n;;\n1;2;-0.5\n2.0;0.0;2;\n',
    ],
)
def test_the_same_edges_however_they_are_saved(tmp_path, text):
    assert read(tmp_path, text) == TRIANGLE


def test_edges_as_a_mapping():
    assert mc.graph({(0, 1): 1.0, (1, 2): -0.5, (2, 0): 2.0}) == TRIANGLE
    with pytest.raises(mc.InputError, match="edges must be"):
        mc.graph({"a": 1}, sites=3)


def test_sites_numbered_from_one(tmp_path):
    text = "1,2,1\n2,3,-0.5\n3,1,2"
    with pytest.raises(mc.InputError, match="first_site = 1"):
        read(tmp_path, text)
    assert read(tmp_path, text, first_site=1).record() == TRIANGLE.record()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n\n1,2\n1,0", "line 4: this edge is a duplicate"),
        ("i,j\n0,1\n1,7", "line 3: a site is out of range"),
        ("0,1\n1,1", "line 2: an edge joins a site to itself"),
        ("0,1\n1,1.5", "line 2: sites must be whole"),
        ("0,1,1\n1,2,nan", "line 2: every entry must be a finite"),
        ("0;1;0,5\n1;2;1,5", "line 1: cannot read"),
        ("0,1,1\n1,2", "only one of lines 1 and 2"),
        ("O,1\n1,2", "line 1: cannot read"),
        (",i,j\n0,1,2\n1,2,0", "line 1: .* no index column"),
        ("i,j,coupling\n0,1,\n1,2,", "line 1: .* a value in every column"),
        ("i,j\n", "holds no edges"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(mc.InputError, match=message):
        read(tmp_path, text, sites=3)
