"""For the tests of Markdown, HTML and catalogues: hostile text, and the shape of a page."""

import random
import re
from collections import Counter
from html.parser import HTMLParser

from tests.support import documents

HOSTILE = [
    *"<>*_|\"'\\`[]()#&!~$:{}=+-%\n\t字。a1",
    *["**", "<b>", "</p>", "-->", "&amp;", "1. ", "- ", "# ", "```", "](u)", "[x]", "[^1]", "  "],
    *["<!--", "</script>", "{#id}", "---", "[!NOTE]", "[ ] ", "<http://a.b>", " ", " "],
]
TAG = re.compile(r"(</?\d+/?>)")


def hostile(seed):
    """A translator that keeps the numbered tags, and writes any markup between them."""
    chance = random.Random(seed)

    def write(gap):
        words = chance.choices(HOSTILE, k=chance.randrange(5))
        words.insert(chance.randrange(len(words) + 1), "w" * (chance.random() < 0.8))
        return "".join(words)

    def translate(sentence):
        parts = TAG.split(sentence)
        parts[::2] = [write(gap) if gap.strip() else gap for gap in parts[::2]]
        return "".join(parts) if "".join(parts[::2]).strip() else sentence

    def by_sentence(text):
        parts = re.split(r"(<\d+\|>)", text)
        parts[::2] = map(translate, parts[::2])
        return "".join(parts)

    return by_sentence


def records(data, format, **options):
    options = {"language": "de", "source_language": "en"} | options
    content = data if isinstance(data, str) else data.decode(errors="surrogateescape")
    return documents.records(content, format, **options)


def texts(data, format, **options):
    return [
        documents.spelt(text, format == "po")
        for record in records(data, format, **options)
        for text in record.texts
    ]


def rewritten(data, format, translate=str.upper, **options):
    """A document's output, as text or as bytes like the input."""
    written = b"".join(
        record.written(
            [documents.translation(text, translate, format == "po") for text in record.texts]
        ).data
        for record in records(data, format, **options)
    )
    return written.decode() if isinstance(data, str) else written


def reordered(source, format, seed):
    """A document's output, under a translator that shuffles words and markup."""
    chance = random.Random(seed)
    return "".join(
        record.written([documents.shuffled(text, chance) for text in record.texts]).text
        for record in records(source, format)
    )


def flags(source, format, translate, **options):
    """The flags that the format itself raises."""
    results = (
        record.written(
            [documents.translation(text, translate, format == "po") for text in record.texts]
        )
        for record in records(source, format, **options)
    )
    return [flag for result in results for flag in result.flags.values()]


def untranslated(source, format):
    counts = (Counter(record.untranslated) for record in records(source, format))
    return {kind.name: count for kind, count in sum(counts, Counter()).items()}


class _Shape(HTMLParser):
    def __init__(self):
        super().__init__()
        self.shape, self.in_code = [], 0

    def handle_starttag(self, tag, attrs):
        translated = ("alt", "title", "placeholder", "lang", "xml:lang")
        self.shape.append((tag, [(key, key in translated or value) for key, value in attrs]))
        self.in_code += tag in ("code", "pre", "script", "style")

    def handle_endtag(self, tag):
        self.shape.append(f"/{tag}")
        self.in_code = 0

    def handle_comment(self, data):
        self.shape.append(data)

    def handle_data(self, data):
        self.shape += [data] * bool(self.in_code and data.strip())


def shape(page):
    """A page's tags, comments and code, by a parser other than the product's."""
    parser = _Shape()
    parser.feed(page)
    return parser.shape
