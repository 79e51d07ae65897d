import json
import sys
from collections import Counter

import numpy as np
import pytest
import soundfile

from k2mdd.cli import main
from k2mdd.cli.progress import describe
from k2mdd.cli.table import format_result
from k2mdd.corpus.run import Tally
from k2mdd.corpus.run_record import recorded_input
from k2mdd.demo import PHRASES


def detect(*arguments):
    return main(["detect", *map(str, arguments)])


def test_one_file_gives_a_table_or_a_results_file(demo, detector, tmp_path, capsys):
    audio, text = demo["retroflex"]["audio"], demo["retroflex"]["text"]
    assert detect(audio, "--text", text) == 0
    assert capsys.readouterr().out == format_result(detector.detect(audio, text)) + "\n"
    assert detect(audio, "--text", text, "-o", tmp_path / "r.jsonl") == 0
    assert json.loads((tmp_path / "r.jsonl").read_bytes())["id"] == "retroflex"
    assert [u.source for u in recorded_input(tmp_path / "r.jsonl")] == [audio]
    assert detect(tmp_path / "gone.wav", "--text", text) == 1


def test_bad_utterances_give_failed_lines_and_code_1_also_on_resuming(demo, tmp_path, capsys):
    good = demo["correct"]["audio"]
    (tmp_path / "empty.wav").touch()
    (tmp_path / "corrupt.wav").write_bytes(b"RIFF not audio")
    soundfile.write(tmp_path / "nan.wav", np.full(8000, np.nan), 16_000, "FLOAT")
    rows = [f"{name},{name}.wav,好" for name in ("gone", "empty", "corrupt", "nan")]
    rows += [f"mute,{good},", f"a,{good},我学中文", f"a,{good},我学中文"]
    (tmp_path / "t.csv").write_text("\n".join(["id,audio,text", *rows]), "utf-8")
    for _ in range(2):
        assert detect(tmp_path / "t.csv", "-o", tmp_path / "r.jsonl") == 1
        lines = [json.loads(line) for line in (tmp_path / "r.jsonl").read_bytes().splitlines()]
        assert [line["status"] == "failed" for line in lines] == [True] * 5 + [False, True]
        assert not any("unexpected" in (line["message"] or "") for line in lines)
        summary = capsys.readouterr().err
        assert "7 utterances: 6 failed" in summary
    assert "7 kept from an earlier run" in summary


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.tsv"], "no file or folder"),
        ([PHRASES.with_name("tone.flac")], "--text"),
        ([PHRASES, "--text", "好"], "one audio file"),
        ([PHRASES, "--grammar", "nonesuch"], "nonesuch"),
        ([PHRASES, "--jobs", "0"], "--jobs"),
        ([PHRASES, "--device", "abacus"], "abacus"),
    ],
)
def test_bad_usage_gives_code_2_and_no_output(arguments, cause, tmp_path, capsys):
    assert detect(*arguments, "-o", tmp_path / "r.jsonl") == 2
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_the_input_is_never_the_output(tmp_path):
    (table := tmp_path / "t.csv").write_text("audio,text\na.wav,hao3\n")
    assert detect(table, "-o", table, "--overwrite") == 2
    assert table.read_text() == "audio,text\na.wav,hao3\n"


def test_demo_prints_the_tables_that_detect_does(capsys):
    assert detect(PHRASES, "--feedback", "zh") == 0
    tables = capsys.readouterr().out
    assert main(["demo", "--feedback", "zh"]) == 0
    opening, _, rest = capsys.readouterr().out.partition("\n\n")
    assert "planted" in opening
    assert rest == tables
    assert "retroflex: 这是大师" in tables


def test_a_terminal_gets_a_bar(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert detect(PHRASES, "-o", tmp_path / "r.jsonl") == 0
    assert "5/5, 0 failed" in capsys.readouterr().err


def test_time_left_leaves_out_resumed_lines():
    tally = Tally(100, Counter(ok=59, failed=1), 50, audio_seconds=3000, elapsed_seconds=30)
    assert describe(tally) == "60/100, 1 failed, 100x real time, 0:02:00 left"
