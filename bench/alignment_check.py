"""Measure what rests on attention: the places of tags, the check for omissions, and scores.

    python -m sampan.bench.alignment_check MODEL SOURCE_FILE REFERENCE_FILE FIRST_LINE

The files' extensions are their languages. Each list in `words/` is model-labelled: a source word,
and the stems of its right translations.
"""

import random
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from statistics import mean, quantiles
from typing import NamedTuple

from sampan.infer import Flag, Translation, Translator
from sampan.infer.writing.scripts import HAN_OR_KANA

_MOST_TAGS = 3  # in a line
_LEAST_CLAUSE = 5  # words
_CLAUSE_END = re.compile(r"(?<=[,;:]) ")


class _Word(NamedTuple):
    """A listed word of a source, whose translation is in the untagged output exactly once."""

    start: int
    end: int
    translation: str


def measure_tags(
    translator: Translator, lines: Sequence[str], source: str, target: str
) -> dict[str, list[bool]]:
    """Put tags around some listed words of each line, and see where they come back."""
    listing = (files("sampan.bench") / "words" / f"{source}-{target}.tsv").read_text("utf-8")
    stems = {word: tuple(rest) for word, *rest in map(str.split, listing.splitlines())}
    chance, cases = random.Random(0), []
    for line, plain in zip(lines, translator.translate(lines), strict=True):
        if words := list(_listed_words(line, plain.text, stems)):
            chosen = sorted(chance.sample(words, min(len(words), _MOST_TAGS)))
            cases.append((_tagged(line, chosen), chosen, plain.text))
    results = translator.translate([tagged for tagged, _, _ in cases])
    same, right = [], []
    for (_, chosen, plain_text), result in zip(cases, results, strict=True):
        same.append(re.sub(r"</?\d>", "", result.text) == plain_text)
        for number, word in enumerate(chosen):
            inside = result.text.partition(f"<{number}>")[2].partition(f"</{number}>")[0]
            right.append(inside == word.translation)
    return {
        "Tagged lines worded as untagged": same,
        "Tags around exactly the right word": right,
        "Tagged lines flagged tag": [Flag.TAG in result.flags for result in results],
    }


def measure_omissions(
    translator: Translator, lines: Sequence[str], references: Sequence[str]
) -> dict[str, list[bool]]:
    """Score the references: whole, with a clause cut out, and against the line before."""
    whole = translator.score(lines, references)
    shifted = translator.score(lines[:-1], references[1:])
    lowest = quantiles((result.score or 0 for result in whole), n=100)[2]
    rates = {"Whole references flagged omitted": _are_omitted(whole)}
    for name, cut in [("last", _without_last_clause), ("middle", _without_middle_clause)]:
        pairs = zip(lines, map(cut, references), strict=True)
        cut_pairs = [(line, shorter) for line, shorter in pairs if shorter]
        found = translator.score(*zip(*cut_pairs, strict=True)) if cut_pairs else []
        rates[f"A cut {name} clause flagged"] = _are_omitted(found)
    return rates | {
        "Shifted pairs below 97% of right ones": [(each.score or 0) < lowest for each in shifted],
        "Own translations flagged omitted": _are_omitted(translator.translate(lines)),
    }


def _listed_words(line: str, written: str, stems: dict[str, tuple[str, ...]]) -> Iterator[_Word]:
    words, taken = re.findall(r"\w+(?:['’]\w+)*", written), set[int]()
    for listed in filter(line.__contains__, stems):
        pattern = listed if HAN_OR_KANA.match(listed) else rf"(?<![\w'’-]){listed}(?![\w'’-])"
        places = [found.span() for found in re.finditer(pattern, line, re.IGNORECASE)]
        translations = [word for word in words if word.lower().startswith(stems[listed])]
        if len(places) == len(translations) == 1 and taken.isdisjoint(range(*places[0])):
            taken.update(range(*places[0]))
            yield _Word(*places[0], translations[0])


def _tagged(line: str, words: Sequence[_Word]) -> str:
    for number, (start, end, _) in reversed(list(enumerate(words))):
        line = f"{line[:start]}<{number}>{line[start:end]}</{number}>{line[end:]}"
    return line


def _without_last_clause(reference: str) -> str | None:
    *rest, last = _CLAUSE_END.split(reference)
    return f"{' '.join(rest)[:-1]}." if rest and len(last.split()) >= _LEAST_CLAUSE else None


def _without_middle_clause(reference: str) -> str | None:
    clauses = _CLAUSE_END.split(reference)
    for index, clause in enumerate(clauses[1:-1], 1):
        if len(clause.split()) >= _LEAST_CLAUSE:
            return " ".join(clauses[:index] + clauses[index + 1 :])
    return None


def _are_omitted(results: Iterable[Translation]) -> list[bool]:
    return [Flag.OMITTED in result.flags for result in results]


def main(model: str, source_file: str, reference_file: str, first_line: str) -> None:
    """Print each rate, on the lines from the given one on."""
    from sampan.models import load

    paths = Path(source_file), Path(reference_file)
    lines, references = (path.read_text("utf-8").splitlines() for path in paths)
    del lines[: int(first_line) - 1], references[: int(first_line) - 1]
    source, target = (path.suffix[1:] for path in paths)
    with load(model, source=source, target=target) as translator:
        rates = measure_tags(translator, lines, source, target)
        rates |= measure_omissions(translator, lines, references)
    for name, outcomes in rates.items():
        print(f"{name}: {mean(outcomes or [0]):.1%} of {len(outcomes)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
