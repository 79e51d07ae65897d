"""What an audio file's first bytes promise, and whether the file keeps the promise.

Both decoders read a WAV file that was cut short without a word, and one whose header was never
finished as empty.
"""

import os
import re
import struct
from enum import Enum, auto
from typing import BinaryIO

from k2mdd.errors import InputError

# WAV, its large form, and AIFF: how a chunk opens, and which chunk holds the audio.
_CHUNKED = {b"RIFF": ("<4sI", b"data"), b"RF64": ("<4sI", b"data"), b"FORM": (">4sI", b"SSND")}
PLACEHOLDER_BYTES = 0x7F000000  # a writer that cannot seek back states a size of this or more
_MISCOUNT_BYTES = 128  # some writers count the header as audio
_OGG_OPENING = re.compile(rb"OggS\x00\x02")
# How files open of which, when two are joined, the decoders may read only the first.
_OPENINGS = [
    re.compile(pattern, re.S)
    for pattern in (
        rb'fLaC[\0\x80]\0\0"',
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # WMA
        rb"riff\x2e\x91\xcf\x11",  # W64
        rb"\.snd\0\0.{6}\0\0\0",
        rb"caff\0\x01\0\0",
        rb"NIST_1A\n",
        rb"TTA1\x01\0",
        rb"#!AMR(-WB)?\n",
    )
]
_LONGEST_OPENING = 16
_MP3_COUNTS = re.compile(rb"\xff.{12,37}(Xing|Info)\0{3}[\x03\x07\x0f].{4}(?P<bytes>.{4})", re.S)
_TAG = re.compile(rb"ID3|TAG|APETAGEX|id3 |LIST")


class Length(Enum):
    STATED = auto()  # by the header, exactly
    UNKNOWN = auto()  # until the whole file is decoded
    UNDERSTATED = auto()  # by a header that was never finished


def inspect_length(file: BinaryIO, name: str) -> Length:
    """Raises InputError for a file that is empty, cut short, or two that no decoder reads whole."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise InputError(f"{name} is empty")
    file.seek(0)
    opening = file.read(12)
    if opening[:4] in _CHUNKED:
        return _inspect_chunks(file, opening, size, name)
    if opening[:4] == b"OggS":
        is_joined = _holds(file, _OGG_OPENING)  # each of the files has an opening page
        _check_last_page(file, size, name)
        return Length.UNKNOWN if is_joined else Length.STATED
    if opening[4:8] == b"ftyp":
        _check_boxes(file, size, name)
        return Length.UNKNOWN
    start = 0
    if opening[:3] == b"ID3":  # a tag, whose length has seven bits in each byte
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(opening[9:5:-1]))
    file.seek(start)
    head = file.read(64)
    file.seek(start + 1)
    if any(mark.match(head) and _holds(file, mark) for mark in _OPENINGS):
        raise _two_files(name)
    if opening[:4] in _AUDIO_SPANS:
        return _inspect_span(file, opening[:4], size, name)
    if head[:4] == b"fLaC":
        return Length.STATED
    if (counts := _MP3_COUNTS.match(head)) and size < 0.98 * int.from_bytes(counts["bytes"]):
        # Not the whole count, since some encoders include the tag.
        raise cut_short(name, (size - start) / int.from_bytes(counts["bytes"]))
    return Length.UNKNOWN  # even if an MP3 states one, since more may have been joined to it


def cut_short(name: str, share: float) -> InputError:
    return InputError(
        f"{name} is cut short: it holds {int(100 * share)} % of the audio that its header "
        "promises; copy or upload it again"
    )


def _two_files(name: str) -> InputError:
    return InputError(f"{name} holds two files, one after the other; join them in an audio editor")


def _inspect_chunks(file: BinaryIO, opening: bytes, size: int, name: str) -> Length:
    layout, audio_chunk = _CHUNKED[opening[:4]]
    _, whole = struct.unpack(layout, opening[:8].ljust(8))
    large = None
    while len(header := file.read(8)) == 8:
        chunk, stated = struct.unpack(layout, header)
        start = file.tell()
        if chunk == b"ds64" and len(sizes := file.read(16)) == 16:
            whole, large = struct.unpack("<QQ", sizes)
        elif chunk == audio_chunk and large is not None:
            stated = min(large, 1 << 40)
        end = file.seek(start + stated + stated % 2)
        if chunk != audio_chunk:
            continue
        if stated >= PLACEHOLDER_BYTES and large is None:
            return Length.STATED  # libsndfile then reads to the end of the file
        if end - size > _MISCOUNT_BYTES:
            raise cut_short(name, (size - start) / stated)
        after = file.read(8)
        if after[:4] == opening[:4]:
            raise _two_files(name)
        is_in_container = whole + 8 > end and stated > 0
        if size - end > _MISCOUNT_BYTES and not is_in_container and not _TAG.match(after):
            return Length.UNDERSTATED if audio_chunk == b"data" else Length.STATED
        return Length.STATED
    return Length.UNKNOWN


def _inspect_span(file: BinaryIO, magic: bytes, size: int, name: str) -> Length:
    try:
        start, stated = _AUDIO_SPANS[magic](file)
    except (struct.error, ValueError, LookupError, OverflowError, OSError):
        return Length.UNKNOWN  # the decoder will say what it makes of this
    if stated <= 0 or stated == 0xFFFFFFFF or stated >> 60:  # written through a pipe
        return Length.STATED
    if start + stated - size > _MISCOUNT_BYTES:
        raise cut_short(name, max(size - start, 0) / stated)
    return Length.STATED


def _au_span(file: BinaryIO) -> tuple[int, int]:
    file.seek(4)
    start, stated = struct.unpack(">II", file.read(8))
    return start, stated


def _w64_span(file: BinaryIO) -> tuple[int, int]:
    file.seek(40)
    while True:
        chunk, stated = struct.unpack("<4s12xQ", file.read(24))  # which counts this header
        if chunk == b"data":
            return file.tell(), stated - 24
        file.seek((max(stated, 24) - 17) // 8 * 8, os.SEEK_CUR)


def _caf_span(file: BinaryIO) -> tuple[int, int]:
    file.seek(8)
    while True:
        chunk, stated = struct.unpack(">4sQ", file.read(12))
        if chunk == b"data":
            return file.tell(), stated
        file.seek(stated, os.SEEK_CUR)


def _sphere_span(file: BinaryIO) -> tuple[int, int]:
    file.seek(8)
    start = int(file.read(8))
    header = file.read(min(max(start - 16, 0), 1 << 16))
    if b"embedded" in header:
        raise ValueError("compressed audio has no stated size")
    fields = {name: int(n) for name, n in re.findall(rb"(\w+) -(?:i|s\d) (\d+)\s", header)}
    frame = fields.get(b"channel_count", 1) * fields[b"sample_n_bytes"]
    return start, frame * fields.get(b"sample_count", 0)


# Where the audio starts, and how many bytes the header gives it.
_AUDIO_SPANS = {b".snd": _au_span, b"riff": _w64_span, b"caff": _caf_span, b"NIST": _sphere_span}


def _check_boxes(file: BinaryIO, size: int, name: str) -> None:
    """M4A and its kin are a row of boxes, each of which opens with its size and kind."""
    start = 0
    while start + 16 <= size:
        file.seek(start)
        stated, kind, large = struct.unpack(">I4sQ", file.read(16))
        if start and kind == b"ftyp":
            raise _two_files(name)
        stated = large if stated == 1 else stated
        if stated < 8:  # it lasts to the end of the file
            return
        if kind == b"mdat" and start + stated - size > _MISCOUNT_BYTES:
            raise cut_short(name, (size - start) / stated)
        start += stated


def _check_last_page(file: BinaryIO, size: int, name: str) -> None:
    """Ogg states no total, but each page's header lists the sizes of its parts."""
    file.seek(max(size - (1 << 16), 0))
    _, mark, page = file.read().rpartition(b"OggS\x00")
    parts = int.from_bytes(page[21:22])
    if mark and len(page) < 22 + parts + sum(page[22 : 22 + parts]):
        raise InputError(f"{name} is cut short, in the middle of a page; copy or upload it again")


def _holds(file: BinaryIO, mark: re.Pattern[bytes]) -> bool:
    tail = b""
    while block := file.read(1 << 20):
        if mark.search(tail + block):
            return True
        tail = block[-_LONGEST_OPENING:]
    return False
