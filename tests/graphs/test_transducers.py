"""Error models written as OpenFST text or as a k2.Fsa."""

import itertools
import math
import random
import time
import tomllib
from collections import Counter, defaultdict
from dataclasses import asdict

import k2
import pytest
import torch

from k2mdd import (
    Detector,
    Grammar,
    InputError,
    Rule,
    compile_graph,
    load_grammar,
    nbest,
    posteriors,
)
from k2mdd.cli import main
from k2mdd.demo import PHRASES
from k2mdd.grammar.files import save_grammar
from k2mdd.grammar.transducer import Transducer
from k2mdd.lang import load_language
from k2mdd.models.outside import OutsideModel
from k2mdd.result import read_results
from k2mdd.scoring.calibration import Calibration
from tests.oracles import (
    LANGUAGE,
    SYLLABLES,
    accepted_strings,
    lattices_of,
    posteriors_by,
    random_frames,
    random_transducer,
    transducer_text,
    transductions,
)
from tests.synthetic import errors, hear, job


def grammar_from(text, language=LANGUAGE, **options):
    return Grammar(
        language=language.code, transducer=Transducer.from_text(text, language), **options
    )


def random_case(seed):
    rng = random.Random(seed)
    while True:
        words = rng.choices(list(SYLLABLES), k=rng.randint(1, 2))
        start, arcs, finals = random_transducer(rng, words)
        paths = list(itertools.islice(transductions(words, start, arcs, finals), 400))
        if len(paths) < 400:
            return words, transducer_text(arcs, finals), paths


@pytest.mark.parametrize("seed", range(25))
def test_a_graph_holds_the_transducers_strings_and_weights(seed):
    words, text, paths = random_case(seed)
    expected, found = defaultdict(float), defaultdict(float)
    for sounds, weight, _ in paths:
        expected[sounds] += weight
    graph = compile_graph(grammar_from(text, standard_variants=False), " ".join(words))
    for sounds, weight in accepted_strings(graph).items():
        if "sil" not in sounds:
            found[sounds] += weight * 2 ** (len(words) + 1)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(40, 52))
def test_posteriors_and_nbest_equal_brute_force(seed, device):
    words, text, paths = random_case(seed)
    frames = random_frames(7, seed)
    frames[:, 0] = -100  # no pauses
    weighed = list(posteriors_by(lambda _, made: made, paths, frames).items())
    grammar = grammar_from(text, standard_variants=False)
    lattices = lattices_of(grammar, [" ".join(words)], [frames.to(device)])
    expected, found = defaultdict(float), defaultdict(float)
    for made, chance in weighed:
        for error in made:
            expected[error] += chance
    for error in posteriors(lattices)[0]:
        at = len(SYLLABLES[words[0]]) * error.word + error.position
        found[at, error.expected, error.heard] += error.probability
    for error in {*expected, *found}:
        assert found[error] == pytest.approx(min(expected[error], 1), abs=1e-4)
    best = sorted((chance for _, chance in weighed), reverse=True)[:3]
    chances = [math.exp(hypothesis.log_prob) for hypothesis in nbest(lattices, 3)[0]]
    assert chances[: len(best)] == pytest.approx(best, abs=1e-4)


def equivalents(changes, language=LANGUAGE):
    """A one-state transducer, and the rules that say the same."""
    arcs = [(0, 0, p, p, -math.log(0.9) * any(p == c[0] for c in changes)) for p in language.phones]
    arcs += [(0, 0, expected, heard, -math.log(0.1)) for expected, heard in changes]
    rules = [
        Rule(f"{a}-as-{b}" if b else f"dropped-{a}", f"{a} -> {b or 0}", 0.1) for a, b in changes
    ]
    return transducer_text(arcs, {0: 0}), Grammar(rules, language.code)


TEXT, RULES = equivalents([("sh", "s"), ("p", "b"), ("v", "i"), ("nn", None), ("n", "l")])


def assert_alike(ours, theirs):
    """Results, with numbers that agree to within rounding."""
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(ours, float):
        assert ours == pytest.approx(theirs, rel=0.02, abs=0.002)
    else:
        assert ours == theirs


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("这是老师", "zhe4 si4 lao3 shi1"),
        ("man1 nv3 pai1", "ma1 li3 bai1"),
        ("我学中文", "wo3 xie2 wen2"),
        ("我学中文", "wo3 wo3 xie2 pa4 zhong1"),
        ("大师 ma1", "dai4 si2 man1"),
        ("什么", "se2 me5"),  # an error and an accepted variant in one word
    ],
)
def test_the_result_is_that_of_the_same_rules(detector, text, spoken):
    ours, theirs = (
        hear(Detector(detector.model, g), text, spoken) for g in (grammar_from(TEXT), RULES)
    )
    assert errors(ours)
    assert_alike(asdict(ours), asdict(theirs))


def test_the_result_is_that_of_the_same_rules_in_english(tmp_path):
    english = load_language("eng")
    text, rules = equivalents([("TH", "S"), ("D", None), ("IH", "IY")], english)
    (tmp_path / "errors.fst.txt").write_text(text)
    (tmp_path / "tokens.txt").write_text(
        "".join(f"{symbol} {n}\n" for n, symbol in enumerate(["<blk>", *english.phones]))
    )
    model = OutsideModel.create(tmp_path, "eng")
    said = [english.phones.index(p) + 1 for p in ["G", "UH", "S", "IY", "NG"]]
    frames = 16 * torch.eye(len(english.phones) + 1)[[n for p in said for n in (0, p, 0)]]
    ours, theirs = (
        Detector(model, grammar).detect_emissions(model.emissions(frames), "good thing")
        for grammar in (tmp_path / "errors.fst.txt", rules)
    )
    assert [error[3] for error in errors(ours)] == ["dropped-D", "TH-as-S", "IH-as-IY"]
    assert_alike(asdict(ours), asdict(theirs))


def test_a_file_a_k2_fsa_and_a_toml_key_are_one_grammar(tmp_path):
    (tmp_path / "errors.fst.txt").write_text(TEXT)
    (tmp_path / "with.toml").write_text('transducer = "errors.fst.txt"')
    grammar = load_grammar(tmp_path / "errors.fst.txt")
    save_grammar(grammar, tmp_path / "whole.toml")
    assert load_grammar(tmp_path / "with.toml") == load_grammar(tmp_path / "whole.toml") == grammar
    phones = LANGUAGE.phones
    for symbols in (phones, phones[::-1]):
        ids = {"<eps>": 0} | {phone: number for number, phone in enumerate(symbols, 1)}
        lines = (line.split() for line in TEXT.splitlines()[:-1])
        numbered = "".join(f"0 0 {ids[a]} {ids[b]} {cost}\n" for _, _, a, b, cost in lines)
        fsa = k2.Fsa.from_openfst(numbered + "0\n", acceptor=False)
        if symbols != phones:
            table = k2.SymbolTable.from_str("\n".join(f"{s} {n}" for s, n in ids.items()))
            fsa.labels_sym = fsa.aux_labels_sym = table
        found, expected = (compile_graph(g, "师 nan2") for g in (load_grammar(fsa), grammar))
        assert accepted_strings(found) == pytest.approx(accepted_strings(expected), rel=1e-4)


def test_workers_take_a_transducer(tmp_path):
    (tmp_path / "errors.fst.txt").write_text(TEXT)
    output = tmp_path / "results.jsonl"
    options = ["--grammar", str(tmp_path / "errors.fst.txt"), "--jobs", "2"]
    assert main(["detect", str(PHRASES), "-o", str(output), *options]) == 0
    flagged = {error[3] for result in read_results(output) for error in errors(result)}
    assert {"sh-as-s", "p-as-b"} <= flagged


def counting(syllables):
    """Allows m -> n in every second syllable, and ends only after an even or odd number."""
    arcs = [(0, 1, "a", "a", 0), (1, 0, "a", "a", 0), (1, 1, "m", "n", 2)]
    arcs += [(state, state, p, p, 0) for state in (0, 1) for p in LANGUAGE.consonants]
    return grammar_from(transducer_text(arcs, {syllables % 2: 0}), catch_all=0)


def test_a_state_lasts_across_the_cuts_of_a_long_passage(detector):
    rng = random.Random(0)
    text = [rng.choice("mmbdgkfhl") + "a1" for _ in range(131)]
    spoken = [w.replace("m", "n") if n % 2 else w for n, w in enumerate(text)]
    lattices = []
    judge = Detector(detector.model, counting(131), on_lattice=lambda *pair: lattices.append(pair))
    result = hear(judge, " ".join(text), " ".join(spoken))
    assert len(lattices) > 1
    assert [word.heard for word in result.words] == spoken


@pytest.mark.parametrize("spoken", ["ma1", "ma1 na1", "ma1 na1 ba1"])
def test_a_reader_may_stop_in_any_state_as_with_rules(detector, spoken):
    rules = Grammar([Rule("m-as-n", "m -> n")], catch_all=0)
    ours, theirs = (
        errors(hear(Detector(detector.model, grammar), "ma1 ma1 ba1 da1", spoken))
        for grammar in (counting(4), rules)
    )
    assert ours == theirs != []


def test_a_text_that_the_transducer_rejects_fails_alone(detector):
    judge = Detector(detector.model, counting(2))
    jobs = [job(judge, text, text) for text in ("ma1", "ma1 ma1", "mi1 ma1")]
    short, fitting, strange = judge.finish(jobs)
    assert fitting.status == "ok"
    assert "no final state" in short.message and "no arc for 'i'" in strange.message


EVERY_PAIR = [(a, b) for a in LANGUAGE.phones for b in LANGUAGE.phones]
REFUSALS = {
    "": "is empty",
    "0 0 a a\n": "no state is final",
    "0 0 a a\n0 0 sh ss 1\n0\n": "line 2: unknown phone 'ss'; did you mean 's'",
    "0 0 a\n0\n": "line 1: expected 'source target",
    "0 0 a a nan\n0\n": "line 1: a weight is",
    "0 -1 a a\n0\n": "line 1: a state is a whole number",
    "0 0 a a\n0 1 <eps> <eps>\n1 0 <eps> <eps>\n0\n": "cycle at state 0, 1",
    "0 0 a a\n" * 20_001 + "0\n": "limit of 20000",
    "".join(f"{n} {n + 1} <eps> <eps>\n" * 2 for n in range(60)) + "60 60 a a\n60\n": "limit of",
    "".join(f"{s} {t} {a} {b}\n" for s in range(4) for t in range(4) for a, b in EVERY_PAIR)
    + "0\n": "the limit is 256",
}


@pytest.mark.parametrize(("text", "message"), REFUSALS.items(), ids=REFUSALS.values())
def test_a_malformed_or_explosive_transducer_is_refused_at_once(tmp_path, text, message):
    (tmp_path / "bad.fst.txt").write_text(text)
    began = time.process_time()
    with pytest.raises(InputError, match=f"bad.fst.txt: .*{message}"):
        load_grammar(tmp_path / "bad.fst.txt")
    assert time.process_time() - began < 2


def test_a_compiled_file_and_numbers_for_phones_are_refused_with_the_fix(tmp_path):
    path = tmp_path / "errors.fst"
    path.write_bytes(bytes.fromhex("d6fdb27e06000000") + b"vector")
    with pytest.raises(InputError, match="fstprint"):
        load_grammar(path)
    path.write_text("0 0 12 12\n0\n")
    with pytest.raises(InputError, match="line 1: 12 is a number"):
        load_grammar(path)


def test_check_lists_the_errors_and_fit_learns_their_weights(tmp_path, capsys):
    source, fitted = tmp_path / "errors.fst.txt", tmp_path / "fitted.toml"
    source.write_text(TEXT)
    assert main(["grammar", "check", str(source)]) == 0
    assert "sh-as-s 0.1 sh -> s" in " ".join(capsys.readouterr().out.split())
    assert main(["grammar", "fit", str(PHRASES), "--grammar", str(source), "-o", str(fitted)]) == 0
    assert "flagged before" in capsys.readouterr().out
    save_grammar(RULES, source := tmp_path / "rules.toml")
    assert main(["grammar", "fit", str(PHRASES), "--grammar", str(source)]) == 0
    expected = {r["name"]: r["prior"] for r in tomllib.loads(capsys.readouterr().out)["rule"]}
    found = {name: error.prior for name, error in load_grammar(fitted).transducer.errors.items()}
    assert found == pytest.approx(expected, rel=0.02)
    assert found["p-as-b"] > 0.15


def test_any_transducer_gives_posteriors_or_a_refusal():
    rng, frames, outcomes = random.Random(0), [random_frames(8, 0)], Counter()
    symbols, weights = (
        ["<eps>", "m", "a", "nn", "s"],
        ["", "0", "2", "100", "-100", "-60", "Infinity"],
    )
    for _ in range(60):
        lines = [f"0 {rng.choice('0001')} {p} {p} {rng.choice(weights[:5])}" for p in symbols[1:4]]
        for _ in range(rng.randint(0, 9)):
            fields = *rng.choices("012", k=2), *rng.choices(symbols, k=2), rng.choice(weights)
            lines.append(" ".join(fields))
        text = "\n".join([*lines, f"{rng.choice('001')} {rng.choice(weights)}"])
        try:
            grammar = grammar_from(text, standard_variants=False)
            lattices = lattices_of(grammar, ["man1 a1"], frames, miscues=rng.random() < 0.5)
        except InputError:
            outcomes["refused"] += 1
            continue
        assert all(0 <= error.probability <= 1 for error in posteriors(lattices, Calibration())[0])
        assert Transducer.from_text(grammar.transducer.to_text(), LANGUAGE) == grammar.transducer
        outcomes["searched"] += 1
    assert min(outcomes["refused"], outcomes["searched"]) > 10
