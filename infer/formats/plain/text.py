"""Plain text: a line for a line. The lines of a wrapped sentence or of a block are one text."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.lines import Line, Lines
from sampan.infer.formats.plain.blocks import Blocks, with_code_joined
from sampan.infer.formats.plain.paragraphs import (
    Margin,
    is_wrapped,
    margin_of,
    paragraphs,
    prefix_of,
)
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    Render,
    Written,
    scored,
    to_json,
    whole_lines,
)
from sampan.infer.formats.wrapping import join_lines, width, wrap
from sampan.infer.results import Candidate, Translation
from sampan.infer.writing.sentences import ends_sentence

log = logging.getLogger(__name__)

_SAMPLE_CHARACTERS = 1 << 13  # read ahead, and judged to be wrapped or not
_LONGEST_SAMPLE = 4 * _SAMPLE_CHARACTERS  # if no sentence ends
_SMALLEST_SAMPLE = _SAMPLE_CHARACTERS // 4  # of those that are judged, after the first


def read_text(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each line, or for each run of lines that must be translated as one text."""
    lines.allow_cr_ends = True  # each sentence is still translated, and each CR kept
    if options.wrapped == "yes" and (options.raw or options.n_best):
        setting = Message("{raw}" if options.raw else "{n_best}")
        raise SampanError.format("{} never joins lines. Leave it out, or {wrapped:yes}.", setting)
    if options.bilingual and options.n_best:
        raise SampanError.format("{bilingual} has no place for candidates. Leave out {n_best}.")
    if options.raw:
        return (_line_record(line, options) for line in lines)
    return _TextReader(lines, options).records()


class _TextReader:
    """Reads a sample of lines at a time, so memory is flat and a file may be wrapped in part."""

    def __init__(self, lines: Lines, options: FormatOptions) -> None:
        self._lines, self._options = lines, options
        self._margin: Margin | None = None  # of the last sample, if that was wrapped
        self._has_joined = False
        self._blocks = Blocks(lines)

    def records(self) -> Iterator[Record]:
        """The file's records."""
        for first in self._lines:
            sample, is_whole = self._sample(first)
            texts = [unit[0].text.rstrip() if len(unit) == 1 else "" for unit in sample]
            units = iter(sample)
            for count in self._runs(texts, is_judged=is_whole or first.number == 1):
                run = [line for unit in islice(units, count) for line in unit]
                if len(run) == 1:
                    yield _line_record(run[0], self._options)
                elif count == 1:
                    yield _block_record(run, self._options)
                else:
                    yield _paragraph_record(run, self._options)
                    self._announce_joining(run[0])

    def _announce_joining(self, line: Line) -> None:
        if self._options.wrapped == "auto" and not self._has_joined:
            self._has_joined = True
            message = Message(
                "{} is wrapped prose, so lines are joined into sentences, first at line {}. "
                "{wrapped:no} prevents that.",
                self._options.name,
                f"{line.number:,}",
            )
            log.info(message)

    def _sample(self, first: Line) -> tuple[list[list[Line]], bool]:
        """The next lines and blocks, up to a sentence's end, and whether there are plenty."""
        sample, size, code = [], 0, self._options.source_language
        for line in chain([first], self._lines.ahead(wait=self._options.wrapped == "yes")):
            sample.append(unit := self._blocks.from_line(line))
            size += sum(len(part.raw) for part in unit)
            may_end = size > _SAMPLE_CHARACTERS or self._lines.is_paused
            if may_end and (line.raw.isspace() or ends_sentence(line.text, code)):
                break
            if size > _LONGEST_SAMPLE:
                break
        return list(with_code_joined(sample)), size > _SMALLEST_SAMPLE

    def _runs(self, texts: list[str], is_judged: bool) -> Iterator[int]:
        """The lengths of the runs of lines. Too small a sample is taken to be like the last."""
        wrapped, code = self._options.wrapped, self._options.source_language
        if wrapped != "no" and not self._options.n_best and (is_judged or wrapped == "yes"):
            is_prose = wrapped == "yes" or is_wrapped(texts, code)
            self._margin = margin_of(texts) if is_prose else None
        if not self._margin:
            return iter([1] * len(texts))
        return paragraphs(texts, self._margin, code, surely=wrapped == "yes")


def _line_record(line: Line, options: FormatOptions) -> Record:
    return Record(line.number, line.raw, [line.text], _render_of([line], options))


def _joined_record(lines: Sequence[Line], text: str, options: FormatOptions) -> Record:
    raw = "".join(line.raw for line in lines)
    parts = [_line_record(line, options) for line in lines]
    return Record(lines[0].number, raw, [text], _render_of(lines, options), parts=parts)


def _block_record(lines: Sequence[Line], options: FormatOptions) -> Record:
    """The pipeline protects the block, and translates any prose before or after it."""
    return _joined_record(lines, "\n".join(line.text for line in lines), options)


def _paragraph_record(lines: Sequence[Line], options: FormatOptions) -> Record:
    prefixes = [prefix_of(line.text, line is lines[0]) for line in lines]
    texts = [line.text[len(prefix) :] for line, prefix in zip(lines, prefixes, strict=True)]
    text = join_lines(texts)

    def render(translations: Sequence[Translation]) -> Written:
        written = translations[0].text
        wrapped = texts if written == text else wrap(written, [*map(width, texts)])
        rows = list(map(str.__add__, prefixes, wrapped))
        if options.bilingual and written != text:
            rows = [*(line.text for line in lines), *rows]
        else:
            rows += [""] * (len(lines) - len(rows))
        return whole_lines("\n".join(rows) + "\n")

    return _joined_record(lines, text, options)._replace(render=render)


def _render_of(lines: Sequence[Line], options: FormatOptions) -> Render:
    """How a line or a block is written."""
    if options.n_best:
        return _candidates if len(lines) == 1 else _block_candidates
    return partial(_both_languages, lines) if options.bilingual else _line


def _both_languages(lines: Sequence[Line], translations: Sequence[Translation]) -> Written:
    """Each line, and then its translation if that differs."""
    rows = []
    for line, translated in zip(lines, translations[0].text.split("\n"), strict=True):
        rows += [line.text] if translated == line.text else [line.text, translated]
    return Written("".join(f"{row}\n" for row in rows))


def _line(translations: Sequence[Translation]) -> Written:
    return whole_lines(f"{translations[0].text}\n")


def _candidates(translations: Sequence[Translation]) -> Written:
    return whole_lines(to_json({"candidates": scored(translations[0])}))


def _block_candidates(translations: Sequence[Translation]) -> Written:
    """Each line of a block has the distinct forms that the block's candidates give it."""
    texts, scores = zip(*translations[0].candidates, strict=True)
    written = []
    for forms in zip(*(text.split("\n") for text in texts), strict=True):
        distinct = tuple(
            Candidate(form, scores[forms.index(form)]) for form in dict.fromkeys(forms)
        )
        written.append(_candidates([Translation(forms[0], candidates=distinct)]).text)
    return Written("".join(written))
