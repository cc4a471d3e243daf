"""Millions of numbers, from and to lines of text."""

import codecs
import re
from typing import BinaryIO, NamedTuple

import numpy as np

from voxcube.io.files import Readable, read_text
from voxcube.kernels.jit import compiled, inlined

NEWLINE, RETURN, SPACE, HASH, PLUS, MINUS, POINT, SLASH, ZERO, A, E = b"\n\r #+-./0ae"
LOWER = 0x20  # the bit that makes a letter lower case
POWERS = np.array([float(10**power) for power in range(309)])
DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
HEX = -1  # as a number of decimals: six hexadecimal digits
ROWS_AT_ONCE = 1 << 13
TYPICAL_WORD_COUNT = 6  # per line
ONE = np.uint64(1)  # with an unsigned index, Numba omits the check for negative indices
REPEAT = ord("=")  # in a pattern: the previous number again
DIGIT_PAIRS = np.frombuffer("".join(f"{pair:02}" for pair in range(100)).encode(), np.uint8)
INTEGER_POWERS = np.array([10**power for power in range(20)], np.uint64)
DECIMAL_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
NON_FINITE_NUMBER = re.compile(r"[-+]?(nan(\(\w*\))?|inf|infinity)", re.IGNORECASE)
INVISIBLE_CHARACTERS = {"\ufeff": "", "\u200b": "", "\xa0": " "}


def read_text_bytes(path: Readable) -> bytes:
    """Return text in an encoding that extends ASCII. Only UTF-16 and UTF-32 are decoded, since detection is slow."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:4]:
        data = read_text(path).encode()
    for character, replacement in INVISIBLE_CHARACTERS.items():
        if character.encode()[0] in data:  # a search for one byte is much faster
            data = data.replace(character.encode(), replacement.encode())
    return data


def decode_name(name: bytes) -> str:
    """Decode without detection, so that equal names in two files stay equal."""
    from bs4.dammit import UnicodeDammit

    return (UnicodeDammit(name, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or "").strip()


def join_continued_lines(text: bytes) -> bytes:
    """Join each line that ends in a backslash to the next, unless it is a comment, which may end in a Windows path."""
    if b"\\" not in text:
        return text

    def replace_line_end(match: re.Match[bytes]) -> bytes:
        newline_index = text.rfind(b"\n", max(match.start() - 4096, 0), match.start())
        line = text[max(newline_index + 1, match.start() - 4096) : match.start()].rpartition(b"\r")[2]
        return match[0] if line.lstrip().startswith(b"#") else b" "

    return re.sub(rb"\\[ \t]*(\r\n?|\n)", replace_line_end, text)


@inlined
def _ends_line(byte: int) -> bool:
    return byte in (NEWLINE, RETURN)


@compiled
def _count_line_ends(data: np.ndarray) -> int:
    count = 0
    for index in range(len(data)):
        count += (data[index] == NEWLINE) | (data[index] == RETURN)
    return count


@compiled
def _find_lines(data: np.ndarray, starts: np.ndarray, keywords: np.ndarray) -> int:
    at, count = np.uint64(0), 0
    while at < np.uint64(len(data)):
        if data[at] <= SPACE:
            at += ONE
            continue
        starts[count], keyword = at, 0
        while data[at] > SPACE:
            keyword, at = keyword << 8 | data[at] | LOWER, at + ONE
        while not _ends_line(data[at]):
            at += ONE
        keywords[count] = keyword
        count += data[starts[count]] != HASH
    return count


@inlined
def _decimal(data: np.ndarray, at: np.uint64) -> tuple[float, np.uint64]:
    """Return the number that starts at index `at`, and the index after it."""
    sign = -1.0 if data[at] == MINUS else 1.0
    at += np.uint64(data[at] in (MINUS, PLUS))
    whole = power = digits = points = 0
    while ZERO <= data[at] <= ZERO + 9 or data[at] == POINT:
        if data[at] == POINT:
            points += 1
        elif whole < 10**17:
            whole, power, digits = 10 * whole + (data[at] - ZERO), power - points, digits + 1
        else:
            power += 1 - points
        at += ONE
    if data[at] | LOWER == E:
        exponent, direction = 0, -1 if data[at + ONE] == MINUS else 1
        at += ONE + np.uint64(data[at + ONE] in (MINUS, PLUS))
        digits *= ZERO <= data[at] <= ZERO + 9
        while ZERO <= data[at] <= ZERO + 9:
            exponent, at = min(10 * exponent + (data[at] - ZERO), 9999), at + ONE
        power += direction * exponent
    if not digits or points > 1 or power >= len(POWERS) or (data[at] > SPACE and data[at] not in (SLASH, HASH)):
        return np.nan, at
    return (sign * whole * POWERS[power] if power >= 0 else sign * whole / POWERS[min(-power, len(POWERS) - 1)]), at


@inlined
def _hexadecimal(data: np.ndarray, at: int) -> float:
    value = 0
    for place in range(at, at + 6):
        letter = (data[place] | LOWER) - A
        if not (ZERO <= data[place] <= ZERO + 9 or 0 <= letter < 6):
            return np.nan
        value = 16 * value + (letter + 10 if letter >= 0 else data[place] - ZERO)
    return value if data[at + 6] <= SPACE else np.nan


@compiled
def _parse(
    data: np.ndarray, starts: np.ndarray, skip: int, field: int, colour: int, counts: np.ndarray, values: np.ndarray
) -> int:
    """Count each line's words after the first `skip`, read as many as fit in `values`, and return the total."""
    out = 0
    for line in range(len(starts)):
        at, word = np.uint64(starts[line]), 0
        while not _ends_line(data[at]) and data[at] != HASH:
            if data[at] <= SPACE:
                at += ONE
                continue
            if word >= skip and out < len(values):
                slashes = 0
                while slashes < field and data[at] > SPACE and data[at] != HASH:
                    slashes, at = slashes + (data[at] == SLASH), at + ONE
                if word == colour:
                    values[out] = _hexadecimal(data, np.int64(at))
                else:
                    values[out], at = _decimal(data, at)
            while data[at] > SPACE and data[at] != HASH:
                at += ONE
            out += word >= skip
            word += 1
        counts[line] = max(word - skip, 0)
    return out


class Numbers(NamedTuple):
    counts: np.ndarray  # [lines]
    values: np.ndarray  # of all lines, end to end; NaN for a word that is no number

    def columns(self, width: int) -> np.ndarray:
        """[lines, width]: the first numbers of each line."""
        if (self.counts < width).any():
            raise ValueError(f"a line has fewer than {width} numbers")
        if len(self.values) == width * len(self.counts):
            return self.values.reshape(-1, width)
        return self.values[(np.cumsum(self.counts) - self.counts)[:, None] + np.arange(width)]


class Lines:
    """The lines of UTF-8 text that are neither blank nor comments."""

    def __init__(self, text: bytes) -> None:
        self.text = text + b"\n"
        self.data = np.frombuffer(self.text, np.uint8)
        starts, keywords = np.empty((2, _count_line_ends(self.data)), np.int64)
        count = _find_lines(self.data, starts, keywords)
        self.starts, self.keywords = starts[:count], keywords[:count]

    def __len__(self) -> int:
        return len(self.starts)

    def opening_with(self, keyword: str) -> np.ndarray:
        """Their indices. `keyword` has 7 characters at most, and matches in any letter case."""
        return np.flatnonzero(self.keywords == int.from_bytes(bytes(byte | LOWER for byte in keyword.encode())))

    def get_line_bytes(self, index: int) -> bytes:
        end = self.starts[index + 1] if index + 1 < len(self) else None
        return self.text[self.starts[index] : end].splitlines()[0].strip()

    def line(self, index: int) -> str:
        return self.get_line_bytes(index).decode(errors="replace").strip()

    def parse_numbers(self, lines: np.ndarray, skip: int = 0) -> Numbers:
        """As `numbers`, but reject a word that is not a number, such as `1,5`, instead of returning NaN."""
        numbers = self.numbers(lines, skip)
        if (is_nan := np.isnan(numbers.values)).any():
            rows = np.searchsorted(np.cumsum(numbers.counts), np.flatnonzero(is_nan), "right")
            nan_lines = {self.line(index) for index in lines[np.unique(rows)].tolist()}
            for line in sorted(nan_lines):
                for word in line.partition("#")[0].split()[skip:]:
                    if not DECIMAL_NUMBER.fullmatch(word) and not NON_FINITE_NUMBER.fullmatch(word):
                        raise ValueError(f"{word[:20]!r} in the line {line[:60]!r} is not a number")
        return numbers

    def numbers(self, lines: np.ndarray | slice, skip: int = 0, field: int = 0, colour: int = -1) -> Numbers:
        """The words after the first `skip`. Of `1/2/3`, `field` picks one. The word at `colour` is as `ff8000`."""
        starts = self.starts[lines]
        counts = np.empty(len(starts), np.int64)
        capacity = min(TYPICAL_WORD_COUNT * len(starts), len(self.data))  # pages that are never written cost nothing
        while (
            value_count := _parse(self.data, starts, skip, field, colour, counts, values := np.empty(capacity))
        ) > capacity:
            capacity = value_count
        return Numbers(counts, values[:value_count])


def whole(values: np.ndarray, what: str) -> np.ndarray:
    if not (abs(values) < 2**31).all() or ((numbers := values.astype(np.int64)) != values).any():
        raise ValueError(f"{what} is not a whole number")
    return numbers


@inlined
def _write_digits(out: np.ndarray, start: np.uint64, value: np.uint64, digit_count: np.uint64) -> np.uint64:
    """Write the last `digit_count` digits of `value` at index `start`, and return the index after them."""
    two, hundred = np.uint64(2), np.uint64(100)
    index = start + digit_count
    while index > start + ONE:
        pair, value, index = two * (value % hundred), value // hundred, index - two
        out[index], out[index + ONE] = DIGIT_PAIRS[pair], DIGIT_PAIRS[pair + ONE]
    if index > start:
        out[start] = DIGIT_PAIRS[two * (value % hundred) + ONE]
    return start + digit_count


@inlined
def _write_decimal(out: np.ndarray, start: np.uint64, value: np.uint64, decimal_count: np.uint64) -> np.uint64:
    """Write `value` / 10 ** `decimal_count` without trailing zeros, and return the index after it."""
    digit_count = decimal_count + ONE
    while digit_count < np.uint64(len(INTEGER_POWERS)) and value >= INTEGER_POWERS[digit_count]:
        digit_count += ONE
    if decimal_count == 0:
        return _write_digits(out, start, value, digit_count)
    end, point_index = _write_digits(out, start + ONE, value, digit_count), start + digit_count - decimal_count
    while start < point_index:
        out[start], start = out[start + ONE], start + ONE
    out[point_index] = POINT
    while out[end - ONE] == ZERO:
        end -= ONE
    return end - np.uint64(out[end - ONE] == POINT)


@compiled
def _format(rows: np.ndarray, pattern: np.ndarray, decimals: np.ndarray, out: np.ndarray) -> int:
    """Return the number of bytes written to `out`, or -1 if a value of `rows` cannot be written."""
    at = number_start = number_end = np.uint64(0)
    for row in range(len(rows)):
        column = 0
        for byte in pattern:
            if byte == REPEAT:
                for index in range(number_start, number_end):
                    out[at], at = out[index], at + ONE
            elif byte != HASH:
                out[at], at = byte, at + ONE
            else:
                scaled = np.rint(rows[row, column] * POWERS[max(decimals[column], 0)])
                if not abs(scaled) < 2.0**63:
                    return -1
                number_start, out[at] = at, MINUS
                at += np.uint64(scaled < 0)
                value = np.int64(abs(scaled))
                if decimals[column] == HEX:
                    for shift in range(20, -1, -4):
                        out[at], at = DIGITS[value >> shift & 15], at + ONE
                else:
                    at = _write_decimal(out, at, np.uint64(value), np.uint64(decimals[column]))
                number_end, column = at, column + 1
    return int(np.int64(at))


def write_rows(file: BinaryIO, pattern: str, rows: np.ndarray, decimals: int | list[int] = 0) -> None:
    """Write `pattern` for each row, with the row's next number for each `#` and the previous number for each `=`."""
    places = np.broadcast_to(decimals, rows.shape[1]).astype(np.int64)
    max_row_length = len(pattern) + (pattern.count("#") + pattern.count("=")) * (22 + places.max())
    out = np.empty(min(len(rows), ROWS_AT_ONCE) * max_row_length, np.uint8)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = np.ascontiguousarray(rows[start : start + ROWS_AT_ONCE], np.float64)
        size = _format(chunk, np.frombuffer(pattern.encode(), np.uint8), places, out)
        if size < 0:
            raise ValueError("it has numbers that are too large, or not finite")
        file.write(out[:size].data)
