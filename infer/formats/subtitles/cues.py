"""Cues of any subtitle format, and the sentences that run across them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import Lines
from sampan.infer.formats.plain.paragraphs import FULL_STOP
from sampan.infer.formats.record import FormatOptions, Record, Written, encode_lines
from sampan.infer.formats.subtitles.speeches import (
    BEFORE_DASH,
    STYLED,
    TAG,
    LineGroup,
    Speech,
    goes_on,
    line_groups,
    plain,
)
from sampan.infer.formats.wrapping import join_lines, width, wrap
from sampan.infer.results import Translation
from sampan.infer.text.protected import around, find_spans, mask
from sampan.infer.writing.scripts import HAN_OR_KANA
from sampan.infer.writing.sentences import ends_sentence, has_words, sentence_bounds

Escape = Callable[[str], str]  # keeps a text from being read as a format's markup

_SAMPLE_CHARACTERS = 1 << 13  # read ahead, to see how the file is punctuated
_LONGEST_PAUSE = 2.0  # seconds between cues, within a sentence
_LONGEST_SENTENCE = 500  # characters
_ELLIPSIS = re.compile(r"(?:\.\.\.|…{1,2}|--|—)$")
_UNBROKEN = re.compile(f"{BEFORE_DASH.pattern}|{STYLED.pattern}")  # a style ends with its cue
# These English words are capitalised only to begin a sentence, unlike a name or "I".
_FIRST_WORD = re.compile(
    r"(?:A|An|And|Are|But|Can|Come|Did|Do|Don['’]t|Get|Go|Good|He|Hello|Here|Hey|Hi|How|If|In|Is|It"
    r"|Just|Let|Look|Maybe|My|No|Now|Oh|Okay|Our|Please|She|So|Sorry|Thanks?|That|The|Then|There"
    r"|They|This|Wait|We|Well|What|When|Where|Who|Why|Yeah|Yes|You|Your)\b(?!-|\.\S)"
)


class Cue(NamedTuple):
    """A text that is shown for a time; or, without `lines`, a part of the file that is copied."""

    record: Record  # as read, without texts
    lines: Sequence[str] = ()
    write: Callable[[Sequence[str]], str] = "".join  # the record's text, with other lines
    times: tuple[float, float] | None = None  # in seconds
    voice: str = ""  # no sentence runs from one to another


class _Habits(NamedTuple):
    """How a file marks its sentences. Where it does not, each cue is taken for one."""

    has_full_stops: bool
    has_capitals: bool


class _Fragment(NamedTuple):
    """The part of a sentence that is in one speech."""

    speech: Speech
    text: str
    ellipsis: str = ""  # it only says that the sentence goes on, so the model does not see it


_ReadCue = tuple[Cue, list[LineGroup]]


def seconds(time: str) -> float:
    """The value of a time such as 1:02:03.5, 02:03.500 or 01:02:03,500."""
    whole, _, fraction = time.strip().replace(",", ".").partition(".")
    units = whole.split(":")[::-1]
    value = sum(float(unit or 0) * 60**place for place, unit in enumerate(units[:4]))
    return value + float(f"0.{fraction.partition('.')[0]}")


def cue_records(
    cues: Iterator[Cue], lines: Lines, options: FormatOptions, escape: Escape
) -> Iterator[Record]:
    """A record for each cue, or for each run of cues that sentences cross."""
    if options.n_best:
        raise SampanError("Subtitles have no place for candidates. Leave out --n-best.")
    joins = not (options.raw or options.is_output or options.wrapped == "no")
    code = options.source_language
    for sample in _samples(cues, lines, code):
        habits = _habits(sample)
        read = list(_with_groups(sample, habits))
        links = dict(_links(read, habits, code)) if joins else {}
        continued, run, is_open = set(links.values()), [], False
        for cue, own in read:
            run.append((cue, own))
            if own:
                is_open = any(one in continued for group in own for one in group.speeches)
            if not is_open:
                record = _record(run, links, escape, code)
                parts = [_record([part], {}, escape, code) for part in run] if run[1:] else ()
                yield record._replace(parts=parts) if parts else record
                run = []


def _samples(cues: Iterable[Cue], lines: Lines, code: str) -> Iterator[list[Cue]]:
    """Runs of cues that end with a sentence if they can, and at a pause or a broken cue."""
    sample: list[Cue] = []
    size = 0
    for cue in cues:
        if problem := lines.encoding_problem(cue.record.raw):
            cue = Cue(cue.record._replace(problem=problem))
        sample.append(cue)
        size += len(cue.record.raw)
        is_full = size > 4 * _SAMPLE_CHARACTERS or (
            size > _SAMPLE_CHARACTERS and cue.lines and ends_sentence(cue.lines[-1], code)
        )
        if is_full or cue.record.problem or lines.is_paused:
            yield sample
            sample, size = [], 0
    yield sample


def _habits(cues: Sequence[Cue]) -> _Habits:
    texts = [plain(line) for cue in cues for line in cue.lines]
    text = "\n".join(texts)
    stops = len(FULL_STOP.findall(text))
    capitals = sum(own.lstrip("-–— ")[:1].isupper() for own in texts)
    return _Habits(250 * stops >= width(text), 10 * capitals >= len(texts))


def _with_groups(cues: Sequence[Cue], habits: _Habits) -> Iterator[_ReadCue]:
    shown = [[text for line in cue.lines if (text := plain(line))] for cue in cues]
    repeats = [a[-1] == b[0] and len(a + b) > 2 for a, b in pairwise(filter(None, shown))]
    is_rolling = sum(repeats) > len(repeats) / 3
    return ((cue, line_groups(cue.lines, habits.has_full_stops, is_rolling)) for cue in cues)


def _links(cues: Sequence[_ReadCue], habits: _Habits, code: str) -> Iterator[tuple[Speech, Speech]]:
    """Each speech that goes on with a sentence, and the speech that it follows."""
    spoken = [
        (cue.times, cue.voice, _speeches(own, code)) for cue, own in cues if cue.times is not None
    ]
    for ((start, end), voice, before), ((next_start, _), next_voice, after) in pairwise(spoken):
        is_next = start < next_start <= end + _LONGEST_PAUSE and voice == next_voice
        last, first = before[-1] if before else None, after[0] if after else None
        if is_next and last and first and _runs_on(last, first, habits, code):
            yield first, last


def _speeches(own: Sequence[LineGroup], code: str) -> list[Speech | None]:
    """A cue's speeches in the source language, with None for one that no sentence may cross."""
    return [
        None if group.is_apart or speech.is_aside else speech
        for group in own
        for speech in group.speeches
        if has_words(speech.text, code) or speech.text[:1].isdigit()
    ]


def _runs_on(last: Speech, first: Speech, habits: _Habits, code: str) -> bool:
    text, following = last.text, first.text
    if not first.may_follow(last) or max(len(text), len(following)) > _LONGEST_SENTENCE:
        return False
    is_lower = following[0].islower() and habits.has_capitals
    if _ELLIPSIS.search(text):
        is_sure = is_lower or bool(_ELLIPSIS.search(first.before.rstrip()))
    else:
        is_likely = habits.has_full_stops and not _FIRST_WORD.match(following)
        is_sign = text.isupper() and following[0].isupper() and not following.isupper()
        is_sure = is_lower or goes_on(text) or (is_likely and not is_sign)
        is_sure = is_sure and not ends_sentence(text, code)
    return (
        is_sure
        and bool(HAN_OR_KANA.search(text)) == bool(HAN_OR_KANA.search(following))
        and not TAG.search(STYLED.sub("", text) + STYLED.sub("", following))
    )


def _sentences(
    speeches: Sequence[Speech], links: dict[Speech, Speech], code: str
) -> list[list[_Fragment]]:
    """The texts to translate. Only a sentence that crosses cues is shared, so none drifts."""
    sentences: list[list[_Fragment]] = []
    continued = {links[speech] for speech in speeches if speech in links}
    last_of: dict[Speech, list[_Fragment]] = {}
    for speech in speeches:
        is_linked = speech in links or speech in continued
        texts = _cut(speech.text, code) if is_linked else [speech.text]
        fragments = [_Fragment(speech, text) for text in texts]
        begun = last_of[links[speech]] if speech in links else []
        if begun and sum(len(own.text) for own in begun) < _LONGEST_SENTENCE:
            before, text, _ = begun.pop()
            kept = _ELLIPSIS.sub("", text).rstrip() or text
            begun += [_Fragment(before, kept, text[len(kept) :]), fragments.pop(0)]
        sentences += [[fragment] for fragment in fragments]
        last_of[speech] = sentences[-1] if fragments else begun
    return sentences


def _cut(text: str, code: str) -> list[str]:
    bounds = [] if TAG.search(text) else sentence_bounds(mask(text, find_spans(text), "_"), code)
    cuts = [start for start, _ in bounds[1:]]
    return [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]


def _record(
    cues: Sequence[_ReadCue], links: dict[Speech, Speech], escape: Escape, code: str
) -> Record:
    speeches = [one for _, own in cues for group in own for one in group.speeches if one.text]
    if not speeches:
        return cues[0][0].record
    sentences = _sentences(speeches, links, code)
    texts = [join_lines([fragment.text for fragment in own]) for own in sentences]

    def render(translations: Sequence[Translation]) -> Written:
        shares: dict[Speech, list[str]] = {speech: [] for speech in speeches}
        changed = set[Speech]()
        for fragments, source, (text, *_) in zip(sentences, texts, translations, strict=True):
            parts = [fragment.text for fragment in fragments]
            if text != source and text.strip():
                parts = _share(_escaped(text, source, escape), parts)
                changed.update(fragment.speech for fragment in fragments)
            for fragment, part in zip(fragments, parts, strict=True):
                shares[fragment.speech].append(part + fragment.ellipsis)
        spoken = {speech: join_lines(shares[speech]) for speech in changed}
        return Written(encode_lines("".join(_written(cue, own, spoken) for cue, own in cues)))

    records = [cue.record for cue, _ in cues]
    raw = "".join(record.raw for record in records)
    return Record(records[0].line, raw, texts, render)


def _share(text: str, sources: Sequence[str]) -> list[str]:
    """A part of the text for each source. If words run out, a part stays on screen for longer."""
    parts = wrap(text, [*map(width, sources)], _UNBROKEN, clause_bonus=1 / 4)
    return [parts[place * len(parts) // len(sources)] for place in range(len(sources))]


def _escaped(text: str, source: str, escape: Escape) -> str:
    """The text on one line, with no markup but the source's."""
    if escape(text := " ".join(text.splitlines())) == text:
        return text
    known = {span.of(source) for span in find_spans(source)}
    spans = [span for span in find_spans(text) if span.of(text) in known]
    kept = [*(span.of(text) for span in spans), ""]
    return "".join(map(str.__add__, map(escape, around(text, spans)), kept))


def _written(cue: Cue, own: Sequence[LineGroup], spoken: dict[Speech, str]) -> str:
    lines = [
        line
        for group in own
        for line in group.written([spoken.get(one, one.text) for one in group.speeches])
    ]
    return cue.record.raw if lines == list(cue.lines) else cue.write(lines)
