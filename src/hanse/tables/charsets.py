"""Finds a text file's encoding, and turns its bytes into UTF-8 without ever replacing one."""

import codecs
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from itertools import chain

import pyarrow as pa

from hanse.model.errors import HanseError, invalid

Blocks = Callable[[], Iterator[bytes]]

_EVIDENCE_BYTES = 64 * 1024
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"\x84\x31\x95\x33", "gb18030"),
)
_SPELLINGS = {"cp1252": "windows-1252", "utf-8-sig": "utf-8", "gbk": "gb18030", "gb2312": "gb18030"}
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_UTF8_WORD = re.compile(rb"[\xe0-\xf4]|[a-z][\xc2-\xdf]|[\x80-\xbf][a-z]|[\x80-\xff]{8}")
_BESIDE_LETTERS = frozenset("’‘´“”„«»–—…·°ºª®™©€£§²\xa0\xad¿¡")


def canonical(encoding: str) -> str:
    try:
        "".encode(encoding)  # refuses codecs such as zlib, which are not text encodings
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        name = ""
    if name in ("", "idna", "punycode", "unicode-escape", "raw-unicode-escape"):
        raise invalid(f"cannot be read as {encoding!r}, which is not an encoding; try utf-8, gb18030 or windows-1252")
    return _SPELLINGS.get(name, name)


def declared(head: bytes) -> str | None:
    """The encoding that a byte order mark, or the zero bytes of UTF-16, give away."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    head = head[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 50, 4 * min(even, odd), 1):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def detect(blocks: Blocks, warn: Callable[[str], None]) -> str:
    """Reads on until it has seen enough that is not ASCII, however far into the file that is."""
    stream = blocks()
    head = next(stream, b"")
    if encoding := declared(head):
        return encoding
    if b"\0" in head[:4096]:
        raise zero_byte(1 + count_lines(head[: head.index(0)]))
    lines, first = _evidence(chain([head], stream))
    if not lines:
        return "utf-8"
    text = b"\n".join(lines)
    if mostly_utf8(lines):
        if not _could_be_short_names(text):
            return "utf-8"
        if not _mixes_alphabets(text):
            warn(f"it is read as UTF-8, but could be gb18030; if line {first} should be Chinese, pass --encoding")
            return "utf-8"
    encoding = _legacy(text)
    if encoding is None:
        raise invalid(
            f"is not UTF-8 (see line {first}), and its encoding cannot be told for sure; "
            f"name it with --encoding, such as {_suggestions(text)}"
        )
    warn(f"it is read as {encoding}, not UTF-8; if the letters in line {first} look wrong, pass --encoding")
    return encoding


def _legacy(text: bytes) -> str | None:
    western, chinese = _western(text), _as_chinese(text)
    rare = all(run[0] >= 0xD8 for run in _HIGH_RUN.findall(text))  # "çã" would be a seldom used character
    if western >= 0.9 and (chinese["everyday"] < 0.6 or rare or not _decodes(text, "gb18030")):
        return "windows-1252"
    known = chinese["everyday"] + chinese["telling"]
    if western <= 0.5 and known >= 0.6 and chinese["alien"] <= 0.1 and not _could_be_korean(text):
        return "gb18030"
    return None


def zero_byte(line: int) -> HanseError:
    return invalid(f"has a zero byte in line {line}, so it is damaged or not text; if it is UTF-16, pass --encoding")


def _evidence(blocks: Iterator[bytes]) -> tuple[list[bytes], int]:
    """Lines that are not ASCII, and the number of the first."""
    lines: list[bytes] = []
    size, passed, first, rest = 0, 0, 0, b""
    for block in chain(blocks, [b"\n"]):
        data = rest + block
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        end = end or (len(data) if len(data) > 16 * _EVIDENCE_BYTES else 0)
        data, rest = data[:end], data[end:]
        if not data.isascii():
            for number, line in enumerate(data.splitlines(), passed + 1):
                if not line.isascii():
                    lines.append(line)
                    first, size = first or number, size + len(line)
                    if size > _EVIDENCE_BYTES:
                        return lines, first
        passed += count_lines(data)
    return lines, first


def count_lines(data: bytes) -> int:
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def mostly_utf8(lines: list[bytes]) -> bool:
    """Text in another encoding is seldom valid UTF-8, and then hardly ever has a word in it."""
    valid = [line for line in lines if _decodes(line, "utf-8")]
    return len(valid) == len(lines) or sum(bool(_UTF8_WORD.search(line)) for line in valid) >= len(lines) / 5


def _could_be_short_names(text: bytes) -> bool:
    """Whether this UTF-8 is also everyday Chinese in GB18030, as one name in some hundreds is."""
    words = [run.decode(errors="replace") for run in _HIGH_RUN.findall(text)]
    return (
        not re.search(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][A-Za-z]", text)
        and all(max(word) < "\u0800" and not _BESIDE_LETTERS.intersection(word) for word in words)
        and _as_chinese(text)["everyday"] == 1
    )


def _mixes_alphabets(text: bytes) -> bool:
    words = (run.decode() for run in _HIGH_RUN.findall(text))
    return all(len({unicodedata.name(letter, "?").split()[0] for letter in word}) > 1 for word in words)


def _as_chinese(text: bytes) -> dict[str, float]:
    """Read as GB18030, the share of each kind among the characters that are not ASCII."""
    foreign = re.sub(r"[\0-\x7f]+", "", text.decode("gb18030", errors="replace"))
    shares = dict.fromkeys(("everyday", "telling", "rare", "alien"), 0)
    for character, count in Counter(foreign).items():
        shares[_kind(character)] += count
    return {kind: count / len(foreign) for kind, count in shares.items()}


def _kind(character: str) -> str:
    """Names are full of rare characters. Text in another encoding also gives kana, box drawings and gaps."""
    simplified = character.encode("gb2312", errors="ignore")
    if simplified and not 0xA4 <= simplified[0] <= 0xA9:
        return "everyday"
    if not unicodedata.name(character, "").startswith(("CJK", "MIDDLE DOT", "EM DASH")):
        return "alien"
    common_traditional = b"\xa4\x40" <= character.encode("big5", errors="ignore") <= b"\xc6\x7e"
    return "telling" if common_traditional or len(character.encode("gb18030")) == 4 else "rare"


def _could_be_korean(text: bytes) -> bool:
    """EUC-KR is valid GB18030, but all of Hangul lies in the first half of the Chinese characters."""
    leads = [lead for run in _HIGH_RUN.findall(text) for lead in run[::2]]
    return len(set(leads)) >= 8 and max(leads) <= 0xC8


def _western(text: bytes) -> float:
    """Read as Windows-1252, the share of runs of high bytes that look like accents in a word, or a lone sign."""
    votes = []
    for match in _HIGH_RUN.finditer(text):
        run = match[0].decode("cp1252", errors="replace")
        before, after = text[max(0, match.start() - 1) : match.start()], text[match.end() : match.end() + 1]
        if "\ufffd" in run or "ÿ" in run or len(run) > 3:  # 0xFF is damage far more often than a letter
            votes.append(False)
        elif before.islower() or after.islower() or (before.isupper() and run.isalpha() and run.islower()):
            letters = [c for c in run if c not in _BESIDE_LETTERS]
            votes.append(all(c.islower() or (c.isupper() and not before.islower()) for c in letters))
        else:
            in_capitals = before.isupper() and after.isupper() and run.isalpha() and run.isupper()
            votes.append(len(run) == 1 or in_capitals or "\xa0" in run)
    return sum(votes) / len(votes)


def _suggestions(text: bytes) -> str:
    from charset_normalizer import from_bytes

    usual = ["gb18030", "cp1252", "big5", "cp932", "cp949", "cp1250", "cp1251", "cp1254", "cp850", "mac_roman"]
    likely = [canonical(match.encoding) for match in from_bytes(text, cp_isolation=usual)][:2]
    return ", ".join(dict.fromkeys([*likely, "gb18030", "windows-1252"]))


def as_utf8(blocks: Blocks, encoding: str) -> Generator[bytes]:
    """Blocks of whole characters, without a leading byte order mark."""
    started = False
    try:
        for data in _checked(blocks()) if encoding == "utf-8" else _transcoded(blocks(), encoding):
            while not started and data.startswith(codecs.BOM_UTF8):
                data = data.removeprefix(codecs.BOM_UTF8)
            if data:
                started = True
                yield data
    except (UnicodeError, pa.ArrowInvalid):
        raise invalid(
            f"has a byte in line {_first_bad_line(blocks, encoding)} that is not {encoding}; "
            "mend that line, or name the right encoding with --encoding"
        ) from None


def _checked(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Arrow checks UTF-8 several times as fast as decoding would."""
    rest = b""
    for block in blocks:
        data = rest + block
        unfinished = re.search(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z", data[-3:])
        end = len(data) - len(unfinished[0]) if unfinished else len(data)
        data, rest = data[:end], data[end:]
        if not data.isascii():
            pa.array([data], pa.binary()).cast(pa.string())
        yield data
    yield rest.decode().encode()


def _transcoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for block in blocks:
        yield decoder.decode(block).encode()
    yield decoder.decode(b"", final=True).encode()


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\ud800", error.end  # no decoder gives a lone surrogate, so it marks the place


codecs.register_error("hanse.mark", _mark)


def _first_bad_line(blocks: Blocks, encoding: str) -> int:
    decoder = codecs.getincrementaldecoder(encoding)("hanse.mark")
    line, last = 1, ""
    for block in blocks():
        try:
            good, bad, _ = decoder.decode(block).partition("\ud800")
        except UnicodeError:  # "utf-16" without a byte order mark
            break
        line += count_lines(good.encode(errors="replace")) - (last == "\r" and good.startswith("\n"))
        last = good[-1:]
        if bad:
            break
    return line
