"""Results of every shape, written out so that no test depends on a model's verdicts."""

from k2mdd.result import PhoneResult, Result, ToneResult, WordResult

CURL = "Curl the tongue tip up and back."


def right(phone, start, end):
    return PhoneResult(phone, phone, start, end, 99.0, 0.01, False)


def wrong(expected, heard, start, end, rule, feedback=None):
    return PhoneResult(expected, heard, start, end, 3.0, 0.97, True, rule=rule, feedback=feedback)


def tone(number):
    return ToneResult(number, number, 0.01, False)


def plain(id="plain", score=60.0, speaker="ann"):
    """这是老师, timed as the demo phrase "retroflex", with one error."""
    words = [
        WordResult(text, pinyin, pinyin, start, end, 95.0, False, [right(initial, start, middle),
                   right(final, middle, end)], tone(pinyin[-1]))
        for text, pinyin, initial, final, start, middle, end in [
            ("这", "zhe4", "zh", "er", 0.25, 0.35, 0.5),
            ("是", "shi4", "sh", "iii", 0.53, 0.7, 0.83),
            ("老", "lao3", "l", "a", 0.9, 1.0, 1.16),
            ("师", "shi1", "sh", "iii", 1.2, 1.33, 1.5),
        ]
    ]  # fmt: skip
    last = words[-1]
    last.phones[0] = wrong("sh", "s", 1.2, 1.33, "insufficient-retroflex", CURL)
    last.heard, last.score, last.error = "si1", 3.0, True
    return Result(id, "ok", "这是老师", score, words, speaker=speaker, duration=1.706)


def awkward(id="awkward", score=30.0, speaker="bo"):
    """Two omitted words, extra speech, unreadable text, sounds of no length, and a variant."""

    def omitted(text, pinyin, *phones):
        missing = [wrong(phone, None, 0.0, 0.0, "omitted-word", "Not read.") for phone in phones]
        lost = ToneResult(pinyin[-1], None, 0.97, True, "omitted-word")
        return WordResult(text, pinyin, None, 0.0, 0.0, 3.0, True, missing, lost)

    ni = [
        wrong(None, "n", 0.1, 0.15, "repeated-word"),
        wrong(None, "i", 0.15, 0.2, "repeated-word"),
    ]
    ni += [right("n", 0.3, 0.4), right("i", 0.4, 0.5)]
    kan = [right("k", 1.0, 1.1), wrong(None, "u", 1.1, 1.1, "glide"), right("a", 1.1, 1.3)]
    kan += [wrong("nn", None, 1.3, 1.4, "lost-coda")]
    sandhi = ToneResult("3", "2", 0.01, False, "third-tone-sandhi")
    rising = ToneResult("4", "2", 0.9, True, "catch-all", "Let it fall.")
    words = [
        omitted("他", "ta1", "t", "a"),
        omitted("说", "shuo1", "sh", "u", "o"),
        WordResult("你", "ni3", "ni2", 0.3, 0.5, 1.0, True, ni, sandhi),
        WordResult("New York", None, None, 0.5, 0.9, None, False, [], None),
        WordResult("OK", None, None, 0.9, 0.9, None, False, [], None),
        WordResult("看", "kan4", "kua2", 1.0, 1.4, 0.1, True, kan, rising),
    ]
    return Result(id, "ok", "他说你 New York OK 看", score, words, speaker=speaker, duration=1.706)


def failed(id="lost", message="there is no audio file /data/lost.wav"):
    return Result(id, "failed", "你好", message=message)


def save(results, path):
    path.write_bytes(b"".join(result.to_json() for result in results))
    return path


def table(path, *rows):
    path.write_text("\n".join("\t".join(map(str, row)) for row in [("id", "audio", "text"), *rows]))
    return path
