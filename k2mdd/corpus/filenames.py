"""Utterance ids as file names."""

import hashlib
import re

_UNSAFE = re.compile(r"^[.-]|[^\w.+-]")
_LONGEST_BYTES = 200  # of the usual 255, which leaves room for suffixes


def safe_filename(id: str) -> str:
    """A name that stays inside its folder, and that no other id has.

    Letters, digits and `_.+-` are kept, and the rest is percent-encoded. `@` never appears, so
    callers may join it to a part number.
    """
    name = _UNSAFE.sub(_escape, id) or "%"
    encoded = name.encode()
    if len(encoded) <= _LONGEST_BYTES:
        return name
    start = encoded[: _LONGEST_BYTES - 17].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(encoded).hexdigest()[:16]}"


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))
