"""Outside models whose tokens are sentence pieces, bytes or characters."""

import io
import re
import string

import pytest
import sentencepiece

from k2mdd import Model
from k2mdd.cli import main
from k2mdd.encoders.pieces import token_bytes
from k2mdd.models.outside import OutsideModel
from tests.models.test_outside import ARPABET, FOUND, hear, lang_dir
from tests.synthetic import errors

ENGLISH = ["I THINK SO", "WE SINK", "A WASP", "GRASP", "CRISP", string.ascii_uppercase]
# As icefall's `byte_encode` writes them.
IN_BYTES = {"老": "ƏġĢ", "师": "ƌŞĩ", "诗": "Əŕĺ", "思": "ƍġł", "是": "ƍĻŕ"}


def train_pieces(folder, lines, size, file, **options):
    """Writes a lang dir, and returns its tokens and a function that splits text into them."""
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 9), model_writer=written, vocab_size=size,
        user_defined_symbols=["<blk>"], unk_id=1, bos_id=-1, eos_id=-1, minloglevel=2,
        hard_vocab_limit=False, num_threads=1, **options,
    )  # fmt: skip
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    tokens = [pieces.id_to_piece(number) for number in range(len(pieces))]
    lang_dir(folder, tokens)
    if file:
        (folder / file).write_bytes(written.getvalue())
    return tokens, lambda text: " ".join(pieces.encode(text, out_type=str))


@pytest.mark.parametrize("file", ["bpe.model", None])
def test_english_pieces_with_and_without_their_model(tmp_path, file):
    tokens, split = train_pieces(tmp_path, ENGLISH, 40, file, model_type="bpe")
    model = OutsideModel.create(tmp_path, "eng")
    assert "SP" in tokens  # which among phones would be a pause
    right = hear(model, tokens, "I think so, a wasp", split("I THINK SO A WASP"))
    assert (errors(right), right.score > 90) == ([], True)
    assert errors(hear(model, tokens, "I think so", split("I SINK SO"))) == FOUND


def test_english_with_capitals_punctuation_and_fallback_bytes(tmp_path):
    lines = ["I think so.", "We sink, so we think."]
    tokens, split = train_pieces(tmp_path, lines, 300, "bpe.model", byte_fallback=True)
    model = OutsideModel.create(tmp_path, "eng")
    assert errors(hear(model, tokens, "we think quickly", split("We think, quickly?!"))) == []
    assert errors(hear(model, tokens, "I think so", split("I sink so."))) == FOUND


@pytest.mark.parametrize(
    ("is_byte_level", "file"),
    [(True, "bbpe.model"), (True, None), (False, "bpe.model"), (False, None)],
)
def test_mandarin_characters_that_are_written_in_bytes(tmp_path, is_byte_level, file):
    written = IN_BYTES if is_byte_level else {character: character for character in IN_BYTES}
    lines = [
        f"{written['老']} {written['诗']}",
        *[" ".join("".join(IN_BYTES.values()))] * is_byte_level,
    ]
    options = {"byte_fallback": not is_byte_level, "model_type": "bpe"}
    tokens, split = train_pieces(tmp_path, lines, 22 if is_byte_level else 263, file, **options)
    OutsideModel.create(tmp_path, "cmn").save(tmp_path / "model")
    model = Model.load(tmp_path / "model")

    def found(said):
        return errors(hear(model, tokens, "老师", split(" ".join(map(written.get, said)))))

    assert len(split(written["师"]).split()) > 1
    assert found("老师") == found("老诗") == []
    assert found("老思") == [("师", "sh", "s", "insufficient-retroflex")]
    assert found("老是") == [("师", "1", "4", "first-tone")]


def test_byte_level_tokens_are_read_as_icefall_writes_them():
    assert [content.decode() for content in token_bytes(list(IN_BYTES.values()))] == list(IN_BYTES)


@pytest.mark.parametrize(
    ("tokens", "language", "message"),
    [
        (["▁老", "▁师", "▁A"], "eng", "cannot spell its words such as The quick"),
        (list(string.ascii_lowercase), "jpn", "cannot spell its words"),
        (["▁THE", "▁A"], "cmn", "does not fit cmn"),
        (["老", "师", "▁老师"], "cmn", "pieces of several characters .老师"),
        ([*string.ascii_lowercase, "##ing"], "eng", "does not fit eng"),
    ],
)
def test_tokens_of_no_use_are_refused_at_import(tmp_path, capsys, tokens, language, message):
    folder, output = lang_dir(tmp_path / "lang", ["<blk>", *tokens]), tmp_path / "model"
    assert main(["model", "import", str(folder), "--language", language, "-o", str(output)]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not output.exists()


def test_the_network_id_is_that_of_the_first_release(tmp_path):
    (lang_dir(tmp_path, ARPABET) / "lexicon.txt").write_bytes(b"SO S OW1\n")
    (tmp_path / "tokens.txt").write_bytes((tmp_path / "tokens.txt").read_text().encode())
    OutsideModel.create(tmp_path, "eng").save(tmp_path / "model")
    assert Model.load(tmp_path / "model").network_id == "5a732323aacd199a"
