"""The glossary: terms whose translation the user has fixed."""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import regex

from sampan.infer.errors import SampanError
from sampan.infer.writing.languages import ANY, plain_code
from sampan.infer.writing.scripts import UNSPACED_LETTERS

MAX_TERM_CHARACTERS = 200
_PREFIX = 3  # characters, by which terms are indexed

# A match begins and ends with one of these: a word, or a character that is not in one.
UNIT = regex.compile(rf"[^\W{UNSPACED_LETTERS}]+(?:['’]t\b)?|\S")
_ALIKE = str.maketrans("’\u00a0\u202f\u3000", "'   ")


class Glossary(Mapping[str, str]):
    """Terms and their translations, indexed for search. An empty translation keeps the term."""

    def __init__(self, entries: Mapping[str, str | None]) -> None:
        self.languages: Sequence[str | None] = ()  # of its two columns, if a header named them
        self._entries: dict[str, str] = {}
        self._longest: dict[str, int] = {}  # the length of the terms with a prefix, in lower case
        for given in entries.items():
            if problem := self.add(*given):
                raise SampanError(f"The glossary is faulty: {problem}")

    @classmethod
    def of(cls, entries: Mapping[str, str] | None) -> "Glossary":
        """The glossary of a mapping. It is indexed only once."""
        if not isinstance(entries, Mapping | None):
            raise SampanError('A glossary is a mapping, such as {"invoice": "Rechnung"}.')
        return entries if isinstance(entries, cls) else cls(entries or {})

    def add(self, term: object, translation: object) -> str | None:
        """Add an entry, or say what is wrong with it."""
        if not (isinstance(term, str) and isinstance(translation, str | None)):
            return f"{term!r} and its translation, {translation!r}, must be text."
        term, translation = normalised(term), " ".join((translation or "").split())
        if not term:
            return f"the translation '{translation}' has no term."
        if len(term) > MAX_TERM_CHARACTERS or len(translation) > MAX_TERM_CHARACTERS:
            return f"'{term[:20]}…' or its translation is over {MAX_TERM_CHARACTERS} characters."
        known = self._entries.setdefault(term, translation) or term
        if known != (translation or term):
            return f"'{term}' is both '{known}' and '{translation or term}'. Keep one."
        if len(term) > self._longest.get(prefix := term[:_PREFIX].lower(), 0):
            self._longest[prefix] = len(term)
        return None

    def require_direction(self, source: str, target: str) -> None:
        """Refuse a glossary whose header names other languages, as its terms would not match."""
        for named, code in zip(self.languages, map(plain_code, (source, target)), strict=False):
            if named and code not in (named, ANY):
                header = " to ".join(column or "any" for column in self.languages)
                raise SampanError(
                    f"The glossary's header makes it {header}, and this is {source} to {target}. "
                    "Put the source's column first, or head the columns term and translation."
                )

    def __getitem__(self, term: str) -> str:
        return self._entries[term]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @cached_property
    def digest(self) -> str:
        """What tells this glossary from another, without its terms."""
        lines = sorted(map("\t".join, self._entries.items()))
        return hashlib.sha256("\n".join(lines).encode(errors="surrogatepass")).hexdigest()[:16]

    @property
    def translates(self) -> bool:
        """Whether any term changes, which ties the glossary to one target language."""
        return any(fixed not in ("", term) for term, fixed in self._entries.items())

    def translation(self, text: str) -> str | None:
        """What to write for a text, if it is a term."""
        term = text.translate(_ALIKE)
        found = self._entries.get(term, self._entries.get(term.lower()))
        return None if found is None else found or text

    def matches(self, text: str) -> Iterator[tuple[int, int]]:
        """The bounds of each term in a text. They may overlap."""
        text, longest = text.translate(_ALIKE), self._longest
        units = [unit.span() for unit in UNIT.finditer(text)]
        for index, (start, _) in enumerate(units):
            most = longest.get(text[start : start + _PREFIX].lower(), _PREFIX - 1)
            for _, end in units[index : index + most]:
                if end - start > most:
                    break
                if (term := text[start:end]) in self._entries or term.lower() in self._entries:
                    yield start, end


def normalised(term: str) -> str:
    """A term in the one form in which it is looked up."""
    return " ".join(unicodedata.normalize("NFC", term).replace("’", "'").split())
