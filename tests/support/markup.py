"""For the tests of Markdown, HTML and catalogues: hostile text, and the shape of a page."""

import random
import re
from html.parser import HTMLParser

from sampan.infer.results import Translation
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

    return lambda text: "\t".join(map(translate, text.split("\t")))


def records(data, format, **options):
    options = {"language": "de", "source_language": "en"} | options
    content = data if isinstance(data, str) else data.decode(errors="surrogateescape")
    return documents.records(content, format, **options)


def texts(data, format, **options):
    return [text for record in records(data, format, **options) for text in record.texts]


def rewritten(data, format, translate=str.upper, **options):
    """A document's output, as text or as bytes like the input."""
    written = b"".join(
        record.written([Translation(translate(text)) for text in record.texts]).data
        for record in records(data, format, **options)
    )
    return written.decode() if isinstance(data, str) else written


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
