"""The lines of a text file: decoding, line ends, and refusing what is not text."""

import codecs
import logging
import re
from collections.abc import Iterator, Sequence
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

import webencodings

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.compression import DAMAGE

log = logging.getLogger(__name__)

MAX_RECORD_CHARACTERS = 1_000_000
KEEP_BYTES = "sampan.keep"  # an error handler: an invalid byte is U+DC00 plus its value, and back

_CHUNK_BYTES = 1 << 14
_INVALID = re.compile("[\udc00-\udcff]")
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ZIP = b"PK\x03\x04"
_NAME_IT = Message("If it is a document, give it its extension, or name that as in {format:docx}.")
_BINARY = {
    b"%PDF-": "a PDF",
    _ZIP: "a zip archive, such as a .docx or .xlsx file",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a]")


def _keep_bytes(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeDecodeError | UnicodeEncodeError)
    faulty = error.object[error.start : error.end]
    if isinstance(faulty, str):
        return bytes(ord(character) & 0xFF for character in faulty), error.end
    return "".join(chr(0xDC00 + byte) for byte in faulty), error.end


codecs.register_error(KEEP_BYTES, _keep_bytes)


class BinaryError(SampanError):
    """A file is not text."""


class Line(NamedTuple):
    """A decoded line, and its number from 1."""

    number: int
    raw: str  # with its end, which is only ever LF or CRLF

    @property
    def text(self) -> str:
        """The line without its end."""
        return self.raw[:-1].removesuffix("\r") if self.raw.endswith("\n") else self.raw

    @property
    def end(self) -> str:
        """The line's end, or LF for a last line that has none."""
        return "\r\n" if self.raw.endswith("\r\n") else "\n"


class Lines:
    """An iterator over a file's lines, which can take some back.

    A byte order mark beats `encoding`. Unless `strict`, invalid bytes pass as `KEEP_BYTES`.
    """

    def __init__(
        self, file: BufferedIOBase, name: str, encoding: str = "utf-8", strict: bool = True
    ) -> None:
        check_encoding(encoding)
        self.name, self.encoding = name, encoding
        self.had_bom = False
        self.allow_cr_ends = False  # such a file is one line, and gets a warning
        self.may_pause = False  # as a pipe may, whose writer waits for an answer
        self.pieces = self._decode(file)  # the text, for a format that reads it other than by line
        self.number = 1  # of the line that is being read
        self._unread: list[Line] = []
        self._error: SampanError | None = None  # met in reading ahead, and raised in its turn
        self._is_drained = False  # all that has come has been read
        self._lines = self._split(strict)

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> Line:
        if self._error and not self._unread:
            raise self._error
        return self._unread.pop() if self._unread else next(self._lines)

    @property
    def is_paused(self) -> bool:
        """Whether the lines so far must be answered first: the next may fail, or never come."""
        return not self._unread and bool(self._error or (self.may_pause and self._is_drained))

    def ahead(self, wait: bool = False) -> Iterator[Line]:
        """The next lines, up to an error and, unless it may `wait`, up to a pause."""
        try:
            while (wait or not self.is_paused) and (line := next(self, None)):
                yield line
        except SampanError as error:
            self._error = error

    def unread(self, lines: Sequence[Line]) -> None:
        """Take lines back, so that they come next."""
        self._unread += reversed(lines)

    def error(self, number: int, problem: str) -> SampanError:
        """An error that names the file and the line."""
        return SampanError.format("{}, line {}: {}", self.name, number, problem)

    def encoding_problem(self, text: str) -> str | None:
        """What to tell the user, if the text came from invalid bytes."""
        if not _INVALID.search(text):
            return None
        return Message(
            "not valid {}. Save it as UTF-8, or name its encoding, as in {encoding:gb18030}.",
            self.encoding,
        )

    def first_invalid_line(self, text: str) -> int:
        """The number of the first line with invalid bytes, in a file's whole text."""
        return text.count("\n", 0, next(_INVALID.finditer(text)).start()) + 1

    def _decode(self, file: BufferedIOBase) -> Iterator[str]:
        decoder = webencodings.IncrementalDecoder(check_encoding(self.encoding), KEEP_BYTES)
        try:
            first = file.read1(_CHUNK_BYTES)
            self.had_bom = first.startswith(_BOMS)
            # The decoder would wait for a third byte, which a program on a pipe may never send.
            text = decoder.decode(first, final=len(first) < 3 and first.endswith(b"\n"))
            self._refuse_binary(first, text)
            yield text
            while chunk := first and file.read1(_CHUNK_BYTES):
                yield decoder.decode(chunk)
        except DAMAGE as error:
            problem = f"the file is damaged or cut short ({error}). Copy or download it again."
            raise self.error(self.number, problem) from error
        yield decoder.decode(b"", final=True)

    def _refuse_binary(self, start: bytes, text: str) -> None:
        for signature, kind in _BINARY.items():
            if start.startswith(signature):
                advice = _NAME_IT if signature == _ZIP else "Save it as text."
                raise BinaryError.format("{} is {}: binary, not text. {}", self.name, kind, advice)
        controls = len(_CONTROLS.findall(text))
        if controls > 4 + len(text) // 50 and (controls > len(text) // 4 or _INVALID.search(text)):
            raise BinaryError.format(
                "{} is a binary file, not text. If it is UTF-16 without a byte order mark, give "
                "{encoding:utf-16le} or utf-16be.",
                self.name,
            )

    def _split(self, strict: bool) -> Iterator[Line]:
        def line(raw: str) -> Line:
            if strict and (problem := self.encoding_problem(raw)):
                raise self.error(self.number, problem)
            self.number += 1
            return Line(self.number - 1, raw)

        rest = ""
        for text in self.pieces:
            *whole, rest = (rest + text).split("\n")
            if len(whole[0] if whole else rest) > MAX_RECORD_CHARACTERS:
                limit = f"more than {MAX_RECORD_CHARACTERS:,} characters"
                raise self.error(self.number, f"{limit}. Break it into shorter lines.")
            is_cut = bool(rest) and len(text) > _CHUNK_BYTES // 16  # by a buffer, so more follows
            for count, raw in enumerate(whole, 1):
                self._is_drained = count == len(whole) and not is_cut
                yield line(f"{raw}\n")
        if self.number == 1 and "\r" in rest.strip():
            problem = (
                f"{self.name} has CR line ends, and so only one line. Save it with LF or CRLF."
            )
            if not self.allow_cr_ends:
                raise SampanError(problem)
            log.warning(problem)
        if rest:
            yield line(rest)


def find_encoding(label: str) -> webencodings.Encoding | None:
    """The encoding that browsers know by a name, or else the one that Python does."""
    if encoding := webencodings.lookup(label):
        return encoding
    try:
        codec = codecs.lookup(label)
        extends_ascii = b"a\n".decode(label, KEEP_BYTES) == "a\n"  # unlike base64 and its like
    except (LookupError, ValueError):
        return None
    if not extends_ascii:
        return None
    return webencodings.lookup(codec.name) or webencodings.Encoding(codec.name, codec)


def check_encoding(label: str) -> webencodings.Encoding:
    """The encoding with a name. An unknown one is refused."""
    if encoding := find_encoding(label):
        return encoding
    raise SampanError(f"Unknown encoding '{label}'. Try utf-8, gb18030, big5 or shift_jis.")


def open_input(path: Path) -> BufferedReader:
    """Open a file that the user named, or say why it cannot be read."""
    try:
        return path.open("rb")
    except OSError as error:
        raise SampanError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
