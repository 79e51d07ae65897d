import pytest

from k2mdd.cli import main
from tests.export.samples import failed, plain, save, table

OUTPUTS = ["a.ctm", "a.csv", "a.jsonl", "a.TextGrid"]


@pytest.fixture
def export(tmp_path, demo):
    corpus = table(tmp_path / "in.tsv", ("plain", demo["retroflex"]["audio"], plain().text))
    results = save([plain()], tmp_path / "results.jsonl")

    def run(name, *options):
        paths = [results, "--corpus", corpus, "-o", tmp_path / name]
        return main(["export", *map(str, paths), *options])

    return run


@pytest.mark.parametrize("name", OUTPUTS)
def test_nothing_is_overwritten_unasked(tmp_path, export, name, capsys):
    (tmp_path / name).write_text("mine")
    assert export(name) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"
    assert export(name, "--overwrite") == 0
    assert "师" in (tmp_path / name).read_text("utf-8")


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_torn_line_leaves_the_old_output(tmp_path, export, name, capsys):
    (tmp_path / "results.jsonl").write_bytes(plain().to_json() + plain().to_json()[:50])
    (tmp_path / name).write_text("mine")
    assert export(name, "--overwrite") == 2
    assert "line 2" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {name, "in.tsv", "results.jsonl"}
    assert (tmp_path / name).read_text() == "mine"


def test_the_results_are_never_replaced(tmp_path, export):
    assert export("results.jsonl", "--overwrite") == 2
    assert (tmp_path / "results.jsonl").read_bytes() == plain().to_json()


def test_an_unknown_suffix_needs_the_format(tmp_path, export, capsys):
    assert export("a.txt") == 2
    assert "--to" in capsys.readouterr().err
    assert export("a.txt", "--to", "ctm", "--level", "phones") == 0
    assert (tmp_path / "a.txt").read_text().startswith("plain 1 0.250 0.100 zh 0.990\n")


def test_what_is_left_out_is_counted(tmp_path, capsys):
    results = str(save([plain(), failed()], tmp_path / "results.jsonl"))
    assert main(["export", results, "-o", str(tmp_path / "grids")]) == 0
    assert "having no alignment: 1" in capsys.readouterr().err
    assert main(["export", results, "-o", str(tmp_path / "cuts.jsonl")]) == 2
    assert "--corpus" in capsys.readouterr().err
