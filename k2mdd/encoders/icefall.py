"""Writes an encoder as icefall would: a lang dir, and a network in its ONNX convention."""

import math
from collections.abc import Iterable
from pathlib import Path

import k2
import torch

from k2mdd.emissions import CTC, PHONES
from k2mdd.encoders import fbank
from k2mdd.encoders.encoder import Encoder
from k2mdd.encoders.int8 import onnx_of
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.errors import InputError
from k2mdd.heads import add_implied
from k2mdd.lang import Language, Word

_SILENCE_TOKEN = "SIL"
_NEVER = -60.0  # a log-probability


def write_lang_dir(language: Language, words: Iterable[Word], folder: Path) -> None:
    """tokens.txt, words.txt, lexicon.txt and L.pt. A phone's id is its label in the model."""
    entries = sorted({(w.character_key, reading.phones) for w in words for reading in w.readings})
    tokens = ["<eps>", *language.phones, _SILENCE_TOKEN, "#0"]
    names = ["<eps>", *dict.fromkeys(word for word, _ in entries), "#0", "<s>", "</s>"]
    folder.mkdir(parents=True, exist_ok=True)
    tables = {
        "tokens.txt": (f"{token} {number}" for number, token in enumerate(tokens)),
        "words.txt": (f"{word} {number}" for number, word in enumerate(names)),
        "lexicon.txt": (f"{word} {' '.join(phones)}" for word, phones in entries),
    }
    for name, table in tables.items():
        (folder / name).write_text("".join(f"{line}\n" for line in table), encoding="utf-8")
    # State 1 is between words, and state 2 before the pause that half of them are followed by.
    half, numbers = math.log(0.5), {word: number for number, word in enumerate(names)}
    arcs = [(0, 1, 0, 0, half), (0, 2, 0, 0, half), (2, 1, tokens.index(_SILENCE_TOKEN), 0, 0.0)]
    free = 3
    for word, phones in entries:
        state, output = 1, numbers[word]
        for phone in phones[:-1]:
            arcs.append((state, free, language.phone_labels[phone], output, 0.0))
            state, free, output = free, free + 1, 0
        arcs += [(state, end, language.phone_labels[phones[-1]], output, half) for end in (1, 2)]
    lines = [" ".join(map(str, arc)) for arc in sorted([*arcs, (1, free, -1, -1, 0.0)])]
    lexicon = k2.Fsa.from_str("\n".join([*lines, str(free)]), acceptor=False)
    torch.save(lexicon.as_dict(), folder / "L.pt")


class _Exported(torch.nn.Module):
    def __init__(self, encoder: TrainedEncoder) -> None:
        super().__init__()
        self.network, self._encoder = encoder.network, encoder

    def forward(self, x: torch.Tensor, x_lens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoder, config = self._encoder, self._encoder.config
        if encoder.front_end.is_fbank:
            is_real = torch.arange(x.shape[1])[None, :, None] < x_lens[:, None, None]
            inputs = fbank.normalise(x, is_real.float())
            # As much as lies around an utterance in detection.
            silence = x.new_zeros(x.shape[0], config.context * config.stride, inputs.shape[2])
            outputs = self.network(torch.cat([silence, inputs, silence], dim=1))
            outputs = {n: y[:, config.context : -config.context] for n, y in outputs.items()}
        else:
            outputs = self.network(x)
        frames = {name: output.flatten(0, 1) for name, output in outputs.items()}
        add_implied(frames, encoder.streams)
        # The lang dir's last token is SIL. It shares its column with id 0, unless that is a blank.
        pause = frames[PHONES][:, :1]
        if encoder.streams[PHONES].topology == CTC:
            pause = torch.full_like(pause, _NEVER)
        log_probs = torch.cat([frames[PHONES], pause], dim=1)
        lengths = torch.div(x_lens, config.stride, rounding_mode="floor")
        return log_probs.view(x.shape[0], -1, log_probs.shape[1]), lengths


def write_onnx(encoder: Encoder, path: Path) -> None:
    """`x, x_lens` to `log_probs, log_probs_len`.

    `x` is (utterances, rows, features): lhotse's Fbank if the model was trained on that, and
    otherwise what the model's `front_end` gives.
    """
    import onnx

    if not isinstance(encoder, TrainedEncoder):
        raise InputError("only a single model that k2mdd trained can be exported")
    stream = encoder.streams[PHONES]
    is_fbank = encoder.front_end.is_fbank
    width = encoder.front_end.raw_width if is_fbank else encoder.front_end.width
    outputs = "CTC" if stream.topology == CTC else "blank-free frame"
    inputs = "lhotse's Fbank" if is_fbank else "k2mdd's own features"
    lengths = {name: {0: "N"} for name in ("x_lens", "log_probs_len")}
    exported = onnx_of(
        _Exported(encoder).eval(),
        (torch.zeros(1, 300, width), torch.tensor([300])),
        input_names=["x", "x_lens"],
        output_names=["log_probs", "log_probs_len"],
        dynamic_axes={"x": {0: "N", 1: "T"}, "log_probs": {0: "N", 1: "frames"}, **lengths},
    )
    graph = onnx.load_from_string(exported)
    metadata = {
        "model_type": "k2mdd_tdnn",
        "version": "1",
        "model_author": "k2mdd",
        "comment": f"{outputs} posteriors of phones, from {inputs}",
        "feature_dim": width,
        "subsampling_factor": encoder.config.stride,
        "vocab_size": len(stream.symbols) + 1,
        "log_priors": " ".join(map(str, (*stream.log_priors, stream.log_priors[0]))),
    }
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in metadata.items()})
    path.write_bytes(graph.SerializeToString())
