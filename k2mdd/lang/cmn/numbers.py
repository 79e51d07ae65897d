"""The ways in which a number, date, time or percentage may be read aloud."""

import itertools
import re

_AMOUNT = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_DATE = r"(\d{4})[-/.](0?[1-9]|1[0-2])[-/.](3[01]|[12]\d|0?[1-9])(?!\d)"
_TIME = r"([01]?\d|2[0-4]):([0-5]\d)(?!\d)"
_QUANTITY = rf"((?<![\dA-Za-z%])[-−])?([¥$€£])?({_AMOUNT})(%|‰|°C|°)?"
_SPAN = rf"(\d{{1,4}}(?:\.\d+)?%?)[-~–〜]({_AMOUNT}%?)(?![-\d])"
_FRACTION = r"(\d+)[/⁄](\d+)"

# No groups, so that it can be part of a larger pattern.
PATTERN = re.sub(r"\((?!\?)", "(?:", "|".join([_DATE, _TIME, _FRACTION, _SPAN, _QUANTITY]))

_DIGITS = "零一二三四五六七八九"
_BEFORE = {"%": ["百分之"], "‰": ["千分之"]}
_AFTER = {
    "°C": ["摄氏度", "度"], "°": ["度"],
    "¥": ["元", "块"], "$": ["美元"], "€": ["欧元"], "£": ["英镑"],
}  # fmt: skip
_LONGEST_AMOUNT = 16
_MOST_READINGS = 12


def spoken_forms(number: str, before: str, after: str) -> list[str]:
    """Readings of `number` in characters, likeliest first, given the characters around it."""
    return list(dict.fromkeys(_forms(number, before, after)))[:_MOST_READINGS]


def _forms(number: str, before: str, after: str) -> list[str]:
    if match := re.fullmatch(_DATE, number):
        year, month, day = match.groups()
        return _join([f"{_digits(year)}年{_cardinal(month)}月{_cardinal(day)}"], ["日", "号"])
    if match := re.fullmatch(_TIME, number):
        hour, minute = match.groups()
        past = ("零" if minute[0] == "0" else "") + _cardinal(minute)
        special = {"00": ["", "整"], "30": [past + "分", past, "半"]}
        minutes = special.get(minute, [past + "分", past])
        hours = _whole(str(int(hour)), "", "点")[:1]
        return [*_join(hours, ["点"], minutes), f"{_cardinal(hour)}比{_cardinal(minute)}"]
    if match := re.fullmatch(_FRACTION, number):
        top, bottom = map(_cardinal, match.groups())
        return [f"{bottom}分之{top}", f"{top}月{bottom}日", f"{top}月{bottom}号", top + bottom]
    if match := re.fullmatch(_SPAN, number):
        first, last = (_forms(end, before, after)[:2] for end in match.groups())
        return [form for link in ("到", "至", "", "比") for form in _join(first, [link], last)]
    match = re.fullmatch(_QUANTITY, number)
    assert match, "the caller matched PATTERN"
    minus, currency, amount, unit = match.groups()
    whole, _, decimals = amount.replace(",", "").partition(".")
    if decimals:
        forms = [f"{_cardinal(whole)}点{_digits(decimals)}"]
    else:
        forms = _whole(whole, before, unit or after)
    signs = ["负", "零下", ""] if minus else [""]
    return _join(signs, _BEFORE.get(unit, [""]), forms, _AFTER.get(currency or unit, [""]))


def _whole(digits: str, before: str, after: str) -> list[str]:
    cardinal = _cardinal(digits)
    amounts = [cardinal, re.sub("^二(?=[百千万亿]|$)", "两", cardinal)]
    counts_things = after.isalpha() and before != "第" and after not in "月日号楼班级"
    if counts_things if cardinal == "二" else not cardinal.startswith("二百"):
        amounts.reverse()
    one_by_one = [_digits(digits), _digits(digits).replace("一", "幺")]
    is_year = len(digits) == 4 and after == "年"
    if is_year or (digits[0] == "0" and after not in ("月", "日", "号")) or len(digits) == 11:
        return one_by_one + amounts
    return amounts + one_by_one[: len(digits)]


def _cardinal(digits: str) -> str:
    from cn2an import an2cn  # slow to import, and most prompts hold no digits

    return _digits(digits) if len(digits) > _LONGEST_AMOUNT else str(an2cn(str(int(digits))))


def _digits(digits: str) -> str:
    return "".join(_DIGITS[int(digit)] for digit in digits)


def _join(*choices: list[str]) -> list[str]:
    return ["".join(parts) for parts in itertools.product(*choices)]
