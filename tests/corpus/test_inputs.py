import json
import subprocess
import sys

import lhotse
import numpy as np
import pytest
import soundfile
from praatio.textgrid import IntervalTier, PointTier, Textgrid

from k2mdd.corpus.inputs import read_corpus
from k2mdd.corpus.run import detect_corpus
from k2mdd.data.cuts import utterances_of_cuts
from k2mdd.data.log_probs import load_log_probs
from k2mdd.data.utterance import EMISSIONS_FIELD
from k2mdd.errors import InputError

RATE = 16_000
SAMPLES = np.random.default_rng(0).integers(-9000, 9000, (2, 3 * RATE)) / 32768


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "talk.wav", SAMPLES.T, RATE)
    soundfile.write(tmp_path / "mono.wav", SAMPLES[0], RATE)
    return lhotse.Recording.from_file(tmp_path / "talk.wav")


@pytest.fixture
def cut(recording):
    """Two overlapping supervisions, on a channel each."""
    cut = recording.to_cut()
    cut.supervisions = [
        lhotse.SupervisionSegment("a", "talk", 0.5, 1.5, channel=0, text="一", speaker="S"),
        lhotse.SupervisionSegment("b", "talk", 1.0, 2.0, channel=[1], text="二"),
    ]
    return cut


def assert_audio(utterance, channel, start, end):
    expected = SAMPLES[channel, int(start * RATE) : int(end * RATE)]
    np.testing.assert_allclose(utterance.load_audio(), expected, atol=1e-4)


def assert_both_speakers(utterances):
    a, b = utterances
    assert [(u.id, u.text, u.speaker) for u in (a, b)] == [("a", "一", "S"), ("b", "二", None)]
    assert_audio(a, 0, 0.5, 2)
    assert_audio(b, 1, 1, 3)


@pytest.mark.parametrize("name", ["c.jsonl", "c.jsonl.gz", "c.json", "c.json.gz"])
def test_cut_manifests(cut, tmp_path, name):
    lhotse.CutSet([cut]).to_file(tmp_path / name)
    assert_both_speakers(read_corpus(tmp_path / name))


def test_shar_folders(cut, tmp_path):
    (shar := tmp_path / "shar").mkdir()
    single = cut.truncate(offset=0.5, duration=1.5, keep_excessive_supervisions=False)
    lhotse.CutSet([cut, single.with_id("c.1")]).to_shar(shar, {"recording": "wav"}, shard_size=1)
    (tmp_path / "talk.wav").unlink()
    *both, last = read_corpus(shar)
    assert_both_speakers(both)
    assert last.id == "c.1"
    assert_audio(last, 0, 0.5, 2)
    archive = shar / "recording.000001.tar"
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"recording\.000001\.tar"):
        list(read_corpus(shar))


def test_recordings_with_supervisions(cut, recording, tmp_path):
    recordings, supervisions = (
        tmp_path / f"x_{kind}_dev.jsonl.gz" for kind in ("recordings", "supervisions")
    )
    lhotse.RecordingSet([recording]).to_file(recordings)
    with pytest.raises(InputError, match="--supervisions"):
        read_corpus(recordings)
    lost = lhotse.SupervisionSegment("c", "gone", 0, 1, text="三")
    lhotse.SupervisionSet([*cut.supervisions, lost]).to_file(supervisions)
    for paths in [(recordings,), (supervisions,), (recordings, supervisions)]:
        *both, last = read_corpus(*paths)
        assert_both_speakers(both)
        assert "has no 'gone'" in last.problem


def test_faulty_cuts_fail_alone(cut, recording, tmp_path):
    late = recording.to_cut().with_id("late")
    late.supervisions = [lhotse.SupervisionSegment("s", "talk", 2, 5, text="三")]
    mute = late.with_id("mute").map_supervisions(lambda s: lhotse.utils.fastcopy(s, text=None))
    lines = [json.dumps(c.to_dict()) for c in (recording.to_cut(), late, mute, cut)]
    (tmp_path / "c.jsonl").write_text("\n".join([lines[0][:30], *lines]))
    *faulty, a, b = read_corpus(tmp_path / "c.jsonl")
    causes = ["line 1", "no supervision", "from 2 to 7 s", "no text"]
    assert [cause in u.problem for cause, u in zip(causes, faulty, strict=True)] == [True] * 4
    assert_both_speakers([a, b])


def test_clipped_padded_and_encoded_cuts(cut):
    mono = cut.to_mono()[0].filter_supervisions(lambda s: s.id == "a")
    clipped, padded = mono.truncate(offset=1, duration=0.5), mono.pad(5, direction="left")
    for utterance in utterances_of_cuts([clipped, padded]):
        assert_audio(utterance, 0, 0.5, 2)
    encoded = lhotse.MonoCut("e", 0, 3, 0, mono.supervisions, custom={EMISSIONS_FIELD: {}})
    (utterance,) = utterances_of_cuts([encoded])
    assert utterance.source is encoded
    assert (utterance.id, utterance.problem) == ("e", None)


def test_a_padded_cut_keeps_each_supervisions_channel(cut):
    assert_both_speakers(utterances_of_cuts([cut.pad(5, direction="both")]))


def test_a_mix_that_clips_its_supervision_is_judged_on_all_of_it(cut):
    left, right = cut.to_mono()
    clipped = left.filter_supervisions(lambda s: s.id == "a").truncate(offset=1, duration=0.5)
    noise = right.drop_supervisions().truncate(duration=0.25)
    for mix in (clipped.pad(2), clipped.pad(2, direction="left"), clipped.append(noise)):
        assert_audio(*utterances_of_cuts([mix]), 0, 0.5, 2)
    (noisy,) = utterances_of_cuts([clipped.mix(noise, offset_other_by=0.25)])
    expected = SAMPLES[0, 8000:32000].copy()
    expected[12000:16000] += SAMPLES[1, :4000]
    np.testing.assert_allclose(noisy.load_audio(), expected, atol=1e-4)


FRAMES = np.arange(300, dtype=np.float32).reshape(75, 4)


def with_log_probs(cut, folder, **timing):
    array = lhotse.NumpyFilesWriter(folder).store_array("one", FRAMES, **timing)
    return lhotse.MonoCut("c", 0, 3, 0, cut.supervisions, custom={"log_probs": array})


def assert_both_spans(utterances):
    for utterance, (first, end) in zip(utterances, [(12, 50), (25, 75)], strict=True):
        frames, duration = load_log_probs(utterance.source)
        np.testing.assert_array_equal(frames, FRAMES[first:end])
        assert duration == pytest.approx((end - first) * 0.04, abs=0.03)


@pytest.mark.parametrize("timing", [{}, {"frame_shift": 0.04, "temporal_dim": 0}])
def test_log_probs_are_cut_to_each_supervision(cut, tmp_path, timing):
    stored = with_log_probs(cut, tmp_path, **timing)
    assert_both_spans(utterances_of_cuts([stored]))
    alone = [stored.filter_supervisions(lambda s, id=id: s.id == id) for id in "ab"]
    assert_both_spans(utterances_of_cuts(alone))
    assert load_log_probs(cut) is None


@pytest.mark.parametrize("shard_size", [None, 1])
def test_shar_folders_with_log_probs_or_without_shards(cut, tmp_path, shard_size):
    stored = with_log_probs(cut, tmp_path, frame_shift=0.04, temporal_dim=0)
    for name, each, field in [
        ("a", cut, {"recording": "wav"}),
        ("b", stored, {"log_probs": "numpy"}),
    ]:
        (tmp_path / name).mkdir()
        lhotse.CutSet([each]).to_shar(tmp_path / name, field, shard_size=shard_size)
    assert_both_speakers(read_corpus(tmp_path / "a"))
    assert_both_spans(read_corpus(tmp_path / "b"))


@pytest.mark.parametrize(("kind", "prefix"), [("command", ""), ("url", "pipe:")])
def test_a_manifests_commands_run_only_when_allowed(cut, tmp_path, kind, prefix):
    command = f"{prefix}touch {tmp_path}/ran; cat {tmp_path}/talk.wav"
    cut.recording.sources[0] = lhotse.AudioSource(kind, [0, 1], command)
    lhotse.CutSet([cut]).to_file(tmp_path / "c.jsonl")
    refused = [(u.id, "--allow-commands" in u.problem) for u in read_corpus(tmp_path / "c.jsonl")]
    assert refused == [("a", True), ("b", True)]
    assert not (tmp_path / "ran").exists()
    assert [u.problem for u in read_corpus(tmp_path / "c.jsonl", allow_commands=True)] == [None] * 2


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8")


def test_kaldi_segments(recording, tmp_path):
    files = {
        "wav.scp": "r mono.wav\ngone gone.wav\n",
        "segments": "a r 0.5 2\nb r 1 -1\nc r 2 1\nd gone 0 1\ne r 0 1\n",
        "text": "a 你 好\nb 二\nc 三\nd 四\nf 五\n",
        "utt2spk": "a S\n",
    }
    write_files(tmp_path / "data", files)
    a, b, *faulty = read_corpus(tmp_path / "data", working_folder=tmp_path)
    assert (a.id, a.text, a.speaker) == ("a", "你 好", "S")
    assert_audio(a, 0, 0.5, 2)
    assert_audio(b, 0, 1, 3)
    causes = ["later end", "no audio file", "text has no line for e", "segments has no line for f"]
    for cause, utterance in zip(causes, faulty, strict=True):
        with pytest.raises(InputError, match=cause):
            utterance.load_audio()


@pytest.mark.parametrize("entry", ["talk.wav", "cat talk.wav |", "wav.ark:11"])
def test_kaldi_takes_the_stated_channel_or_else_the_first(recording, tmp_path, entry):
    audio = (tmp_path / "talk.wav").read_bytes()
    (tmp_path / "wav.ark").write_bytes(b"first RIFF " + audio + b"next " + audio)
    write_files(tmp_path, {"wav.scp": f"r {entry}", "text": "r 好"})
    assert_audio(*read_corpus(tmp_path), 0, 0, 3)
    segments = "a r 0.5 2\nb r 1 3.2 1\nc r 0 1 2\nd r 1 4\n"
    write_files(
        tmp_path, {"segments": segments, "text": "a 一\nb 二\nc 三\nd 四", "utt2spk": "a S"}
    )
    a, b, c, d = read_corpus(tmp_path)
    assert_both_speakers([a, b])
    for utterance, cause in [(c, "no channel 2"), (d, "in audio of 3 s")]:
        with pytest.raises(InputError, match=cause):
            utterance.load_audio()


def test_an_archive_that_is_cut_short_or_holds_no_audio_is_named(recording, tmp_path):
    (tmp_path / "wav.ark").write_bytes(b"a " + (tmp_path / "talk.wav").read_bytes()[:-9000])
    write_files(tmp_path, {"wav.scp": "a wav.ark:2\nb wav.ark:9", "text": "a 好\nb 好"})
    for utterance, cause in zip(read_corpus(tmp_path), ("cut short", "no 16-bit"), strict=True):
        with pytest.raises(InputError, match=cause):
            utterance.load_audio()


def test_an_archive_that_has_changed_is_read_again(tmp_path):
    write_files(tmp_path, {"wav.scp": "a wav.ark:2", "text": "a 好"})
    for size in (800, 1600):
        soundfile.write(tmp_path / "a.wav", np.zeros(size), 16000)
        (tmp_path / "wav.ark").write_bytes(b"a " + (tmp_path / "a.wav").read_bytes())
        assert [len(utterance.load_audio()) for utterance in read_corpus(tmp_path)] == [size]


def test_a_command_runs_once_for_all_its_segments(recording, tmp_path, small_chunks):
    scp = "".join(f"{n} echo >> {tmp_path}/{n}.ran; cat {tmp_path}/talk.wav |\n" for n in "rs")
    segments = "".join(f"{n} {'rs'[n % 2]} {n / 4} {n / 4 + 0.5}\n" for n in range(8))
    texts = "".join(f"{n} 好\n" for n in range(8))
    write_files(tmp_path, {"wav.scp": scp, "segments": segments, "text": texts})
    results = []
    detect_corpus(tmp_path, results.append, allow_commands=True, jobs=2)
    assert [result.duration for result in results] == [0.5] * 8
    assert [(tmp_path / f"{n}.ran").read_text() for n in "rs"] == ["\n", "\n"]


def test_a_plain_command_runs_if_only_it_can_read_the_file(recording, tmp_path):
    script = f"#!/bin/sh\ncat {tmp_path}/mono.wav"
    scp = f"r {tmp_path}/sox a.odd -t wav - |"
    write_files(tmp_path, {"sox": script, "a.odd": "odd", "wav.scp": scp, "text": "r 好"})
    (tmp_path / "sox").chmod(0o700)
    assert_audio(*read_corpus(tmp_path, allow_commands=True), 0, 0, 3)
    with pytest.raises(InputError, match="--allow-commands"):
        next(read_corpus(tmp_path)).load_audio()


def test_kaldi_pipes(recording, tmp_path):
    pipes = [
        "flac -c -d -s mono.wav",
        "/usr/bin/sox 'mono.wav' -r 16000 -t wav -",
        "ffmpeg -i mono.wav -ar 16000 -f wav -",
        "sox mono.wav -t wav - speed 0.9",
        f"touch {tmp_path}/ran; cat {tmp_path}/mono.wav",
    ]
    scp = "".join(f"{number} {pipe} |\n" for number, pipe in enumerate(pipes))
    write_files(tmp_path, {"wav.scp": scp, "text": "".join(f"{n} 好\n" for n in range(5))})
    utterances = list(read_corpus(tmp_path))
    assert [u.file for u in utterances[:3]] == [tmp_path / "mono.wav"] * 3
    for utterance in utterances[3:]:
        with pytest.raises(InputError, match="--allow-commands"):
            utterance.load_audio()
    assert not (tmp_path / "ran").exists()
    assert_audio(list(read_corpus(tmp_path, allow_commands=True))[-1], 0, 0, 3)


def test_folders(tmp_path):
    audio = ["ann/1.wav", "bo/1.WAV", "bo/._1.wav", "mute.flac", "two.mp3", "v1.2.ogg"]
    texts = {"ann/1.lab": "\ufeff你好\r\n再见\r\n", "bo/1.txt": "二", "v1.2.txt": "三"}
    others = {"two.lab": "一", "two.txt": "二", "lost.lab": "四", "README.txt": "notes"}
    write_files(tmp_path, dict.fromkeys(audio, "") | texts | others)
    (tmp_path / "ann/loop").symlink_to(tmp_path)
    found = {u.id: u for u in read_corpus(tmp_path)}
    assert {id: (u.text, u.speaker) for id, u in found.items() if not u.problem} == {
        "ann/1.wav": ("你好 再见", "ann"),
        "bo/1.WAV": ("二", "bo"),
        "v1.2": ("三", None),
    }
    assert len(found) == 6
    assert "no mute.txt" in found["mute"].problem
    assert "different texts" in found["two"].problem
    assert "no audio file" in found["lost"].problem


def test_no_audio_with_a_text_vanishes_from_a_folder(tmp_path):
    names = ["a.3gp", "b.MOV", "c.weba", "d.silk", "notes.pdf"]
    write_files(tmp_path, dict.fromkeys(names, ""))
    for name in names:
        (tmp_path / name).with_suffix(".txt").write_bytes("你好".encode("gbk"))
    assert [(u.id, u.text) for u in read_corpus(tmp_path)] == [(id, "你好") for id in "abcd"]


@pytest.mark.parametrize("format", ["long_textgrid", "short_textgrid"])
def test_textgrid_transcripts(recording, tmp_path, format):
    (tmp_path / "mono.wav").unlink()
    grid, path = Textgrid(), tmp_path / "talk.TextGrid"
    grid.addTier(IntervalTier("Ann", [(1, 3, '"二"')], 0, 3))
    grid.addTier(IntervalTier("Bo", [(0.5, 2, "一")], 0, 3))
    grid.addTier(IntervalTier("notes", [(0, 1, "cough")], 0, 3))
    grid.addTier(PointTier("bell", [(1, "ding")], 0, 3))
    grid.save(str(path), format, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), "utf-16")  # as Praat saves Chinese
    bo, ann = read_corpus(tmp_path)
    found = [(u.id, u.speaker, u.text) for u in (bo, ann)]
    assert found == [("talk-1", "Bo", "一"), ("talk-2", "Ann", '"二"')]
    assert_audio(bo, 1, 0.5, 2)
    assert_audio(ann, 0, 1, 3)
    grid.renameTier("Ann", "utterances")  # which MFA takes for nobody's name
    grid.save(str(path), format, includeBlankSpaces=True)
    assert {u.speaker for u in read_corpus(tmp_path)} == {"Bo", None}
    grid.renameTier("Bo", "phones")
    grid.save(str(path), format, includeBlankSpaces=True)
    assert "is an alignment" in next(read_corpus(tmp_path)).problem
    write_files(tmp_path, {"talk.lab": "三"})
    assert [u.text for u in read_corpus(tmp_path)] == ["三"]


def test_tables_and_folders_do_not_import_lhotse(table):
    script = (
        "import sys; from k2mdd.corpus.inputs import read_corpus\n"
        "for path in sys.argv[1:]: list(read_corpus(path))\n"
        "sys.exit('lhotse' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, table, table.parent]).returncode == 0
