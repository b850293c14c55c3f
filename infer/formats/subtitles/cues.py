"""Cues of any subtitle format, and the sentences that run across them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import Lines
from sampan.infer.formats.plain.paragraphs import FULL_STOP
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    Written,
    marked_of,
    text_of,
    whole_lines,
)
from sampan.infer.formats.subtitles.speeches import (
    LineGroup,
    Speech,
    goes_on,
    line_groups,
    spaces_before_dashes,
)
from sampan.infer.formats.subtitles.tags import Dialect, Tags, has_only_pairs, pair_bounds
from sampan.infer.formats.wrapping import join_marked, width, with_units_masked, wrap
from sampan.infer.results import Translation
from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.writing.punctuation import STOPS
from sampan.infer.writing.scripts import HAN_OR_KANA
from sampan.infer.writing.sentences import ends_sentence, has_words, sentence_bounds

_SAMPLE_CHARACTERS = 1 << 13  # read ahead, to see how the file is punctuated
_LONGEST_PAUSE = 2.0  # seconds between cues, within a sentence
_LONGEST_SENTENCE = 500  # characters
# Of 133 samples of NTREX and Tatoeba, cut into 50 cues each, these three misjudge none.
_WIDTH_FOR_A_STOP = 250  # a file with fewer full stops than one in so many columns uses none
_SHARE_OF_CAPITALS = 0.1  # of its lines; with fewer, lower case says nothing
_SHARE_OF_REPEATS = 1 / 3  # of its cues; rolling captions repeat a line in nearly all
_ELLIPSIS = re.compile(r"(?:\.\.\.|…{1,2}|--|—)$")
_POSITIONED = re.compile(r"\{[^{}]*\\(?:pos|move)\(")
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
    is_sign: bool = False  # it stands for writing in the picture, and each line is a text


class _Habits(NamedTuple):
    """How a file marks its sentences. Where it does not, each cue is taken for one."""

    has_full_stops: bool
    has_capitals: bool
    is_rolling: bool  # each line is shown again above the next


class _Fragment(NamedTuple):
    """The part of a sentence that is in one speech."""

    speech: Speech
    text: Marked
    ellipsis: str = ""  # it only says that the sentence goes on, so the model does not see it


class _ReadCue(NamedTuple):
    """A cue with its lines in groups."""

    cue: Cue
    groups: list[LineGroup]

    @property
    def speeches(self) -> list[Speech]:
        return [speech for group in self.groups for speech in group.speeches]


def seconds(time: str) -> float:
    """The value of a time such as 1:02:03.5, 02:03.500 or 01:02:03,500."""
    whole, _, fraction = time.strip().replace(",", ".").partition(".")
    units = whole.split(":")[::-1]
    value = sum(float(unit or 0) * 60**power for power, unit in enumerate(units[:4]))
    return value + float(f"0.{fraction.partition('.')[0]}")


def cue_records(
    cues: Iterator[Cue], lines: Lines, options: FormatOptions, dialect: Dialect
) -> Iterator[Record]:
    """A record for each cue, or for each run of cues that sentences cross."""
    if options.n_best:
        raise SampanError.format("Subtitles have no place for candidates. Leave out {n_best}.")
    joins = not (options.raw or options.wrapped == "no")
    code = options.source_language
    for sample in _samples(cues, lines, code):
        habits, tags = _habits(sample, dialect), Tags(dialect)
        read_cues = [_read(cue, habits, tags) for cue in sample]
        links = dict(_links(read_cues, habits, code)) if joins else {}
        continued, run, is_open = set(links.values()), [], False
        for read in read_cues:
            run.append(read)
            if read.groups:
                is_open = not continued.isdisjoint(read.speeches)
            if is_open:
                continue
            record = _record(run, links, tags, code)
            if len(run) > 1:
                record = record._replace(parts=[_record([part], {}, tags, code) for part in run])
            yield record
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


def _habits(cues: Sequence[Cue], dialect: Dialect) -> _Habits:
    shown = [[text for line in cue.lines if (text := dialect.shown(line))] for cue in cues]
    lines = [line for cue_lines in shown for line in cue_lines]
    text = "\n".join(lines)
    capitals = sum(line.lstrip("-–— ")[:1].isupper() for line in lines)
    repeats = [
        before[-1] == after[0] and len(before) + len(after) > 2
        for before, after in pairwise(filter(None, shown))
    ]
    return _Habits(
        has_full_stops=len(FULL_STOP.findall(text)) >= width(text) / _WIDTH_FOR_A_STOP,
        has_capitals=capitals >= _SHARE_OF_CAPITALS * len(lines),
        is_rolling=sum(repeats) > _SHARE_OF_REPEATS * len(repeats),
    )


def _read(cue: Cue, habits: _Habits, tags: Tags) -> _ReadCue:
    keeps_lines = habits.is_rolling or cue.is_sign or any(map(_POSITIONED.search, cue.lines))
    return _ReadCue(cue, line_groups(cue.lines, tags, habits.has_full_stops, keeps_lines))


def _links(cues: Sequence[_ReadCue], habits: _Habits, code: str) -> Iterator[tuple[Speech, Speech]]:
    """Each speech that goes on with a sentence, and the speech that it follows."""
    timed = [(cue.times, cue.voice, _spoken(groups, code)) for cue, groups in cues if cue.times]
    for ((start, end), voice, before), ((next_start, _), next_voice, after) in pairwise(timed):
        is_next = start < next_start <= end + _LONGEST_PAUSE and voice == next_voice
        last, first = before[-1] if before else None, after[0] if after else None
        if is_next and last and first and _runs_on(last, first, habits, code):
            yield first, last


def _spoken(groups: Sequence[LineGroup], code: str) -> list[Speech | None]:
    """A cue's speeches in the source language, with None for one that no sentence may cross."""
    return [
        None if group.is_apart or speech.is_aside else speech
        for group in groups
        for speech in group.speeches
        if has_words(speech.text.text, code) or str(speech.text)[:1].isdigit()
    ]


def _runs_on(last: Speech, first: Speech, habits: _Habits, code: str) -> bool:
    text, following = str(last.text), str(first.text)
    if not first.may_follow(last) or max(len(text), len(following)) > _LONGEST_SENTENCE:
        return False
    is_lower = following[0].islower() and habits.has_capitals
    if _ELLIPSIS.search(text):
        is_sure = is_lower or bool(_ELLIPSIS.search(str(first.before).rstrip()))
    else:
        is_likely = habits.has_full_stops and not _FIRST_WORD.match(following)
        is_title = text.isupper() and following[0].isupper() and not following.isupper()
        is_sure = is_lower or goes_on(text) or (is_likely and not is_title)
        is_sure = is_sure and not ends_sentence(text, code)
    is_one_script = bool(HAN_OR_KANA.search(text)) == bool(HAN_OR_KANA.search(following))
    # Any other tag belongs to its cue, and could be moved to another.
    return is_sure and is_one_script and has_only_pairs(last.text) and has_only_pairs(first.text)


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
        if begun and sum(len(fragment.text) for fragment in begun) < _LONGEST_SENTENCE:
            before, text, _ = begun.pop()
            end = len(_ELLIPSIS.sub("", text.text).rstrip()) or len(text)
            begun += [_Fragment(before, text[:end], text.text[end:]), fragments.pop(0)]
        sentences += [[fragment] for fragment in fragments]
        last_of[speech] = sentences[-1] if fragments else begun
    return sentences


def _cut(speech: Marked, code: str) -> list[Marked]:
    """A speech's sentences. One with tags stays whole."""
    if speech.spans:
        return [speech]
    cuts = [start for start, _ in sentence_bounds(with_units_masked(speech.text), code)[1:]]
    bounds = pairwise([0, *cuts, len(speech)])
    return [Marked(speech.text[start:end].strip()) for start, end in bounds]


def _record(cues: Sequence[_ReadCue], links: dict[Speech, Speech], tags: Tags, code: str) -> Record:
    speeches = [speech for read in cues for speech in read.speeches if speech.text]
    if not speeches:
        return cues[0].cue.record
    escaping = tags.dialect.escaping
    sentences = _sentences(speeches, links, code)
    sources = [_joined([fragment.text for fragment in sentence]) for sentence in sentences]
    texts = [_with_gaps(source, escaping.unescape) for source in sources]

    def render(translations: Sequence[Translation]) -> Written:
        shares: dict[Speech, list[Marked]] = {speech: [] for speech in speeches}
        changed = set[Speech]()
        for index, (sentence, translation) in enumerate(zip(sentences, translations, strict=True)):
            parts = [fragment.text for fragment in sentence]
            translated = marked_of(translation)
            if _uncut(translated) != _uncut(texts[index]) and translation.text.strip():
                escape = escaping.as_in(" ".join(sources[index].gaps))
                parts = _share(_with_gaps(_on_one_line(translated), escape), parts)
                changed.update(fragment.speech for fragment in sentence)
            for fragment, part in zip(sentence, parts, strict=True):
                shares[fragment.speech].append(Marked(part.text + fragment.ellipsis, part.spans))
        spoken = {speech: join_marked(shares[speech]) for speech in changed}
        return whole_lines("".join([_written(read, spoken, tags) for read in cues]))

    records = [read.cue.record for read in cues]
    untranslated = Counter(kind for record in records for kind in record.untranslated)
    raw = "".join([record.raw for record in records])
    return Record(
        records[0].line, raw, list(map(text_of, texts)), render, untranslated=untranslated
    )


def _with_gaps(marked: Marked, change: Callable[[str], str]) -> Marked:
    """The text with each of its gaps changed."""
    return Marked.of(*[change(part) if isinstance(part, str) else part for part in marked.parts()])


def _on_one_line(marked: Marked) -> Marked:
    return Marked(" ".join(marked.text.splitlines()).strip(), marked.spans)


def _joined(parts: Sequence[Marked]) -> Marked:
    """The parts of a sentence as one text, with a cut before each but the first."""
    number = max((span.number for part in parts for span in part.spans), default=0)
    later = [Marked.of(Span(Kind.CUT, number + n), part) for n, part in enumerate(parts[1:], 1)]
    return join_marked([parts[0], *later])


def _uncut(marked: Marked) -> Marked:
    return marked.replaced(lambda span: "" if span.kind is Kind.CUT else span)


def _share(translation: Marked, sources: Sequence[Marked]) -> list[Marked]:
    """A part of the text for each source. If words run out, a part stays on screen for longer."""
    if len(sources) == 1:
        return [translation]
    sizes = [0]  # of the parts between the cuts
    for part in translation.parts():
        if isinstance(part, str):
            sizes[-1] += len(part)
        elif part.kind is Kind.CUT:
            sizes.append(0)
    text = _on_one_line(_uncut(translation))
    unbroken = [*spaces_before_dashes(text), *pair_bounds(text)]  # a style ends with its cue
    follows_marks = all(str(source)[-1:] in STOPS for source in sources[:-1])
    parts = wrap(text, sizes, unbroken, clause_bonus=1 / 4 if follows_marks else 0)
    return [parts[index * len(parts) // len(sources)] for index in range(len(sources))]


def _written(read: _ReadCue, spoken: dict[Speech, Marked], tags: Tags) -> str:
    lines: list[str] = []
    for group in read.groups:
        lines += group.written([spoken.get(speech, speech.text) for speech in group.speeches], tags)
    return read.cue.record.raw if lines == list(read.cue.lines) else read.cue.write(lines)
