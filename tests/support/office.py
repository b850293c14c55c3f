"""Small Office files made of given XML, and a zipped file through its format with no model."""

import io
import zipfile
from collections import Counter

from lxml import etree

from sampan.infer.formats import format_of, read_records
from sampan.infer.formats.record import FormatOptions
from tests.support.documents import spelt, translation

HOSTILE = '</w:t></a:t><b>]]>&amp;"\x00\x0b\ufffe\ud800\r\n\t'
_OFFICE = "http://schemas.openxmlformats.org"
NAMESPACES = {
    "a": f"{_OFFICE}/drawingml/2006/main",
    "c": f"{_OFFICE}/drawingml/2006/chart",
    "m": f"{_OFFICE}/officeDocument/2006/math",
    "mc": f"{_OFFICE}/markup-compatibility/2006",
    "p": f"{_OFFICE}/presentationml/2006/main",
    "r": f"{_OFFICE}/officeDocument/2006/relationships",
    "v": "urn:schemas-microsoft-com:vml",
    "w": f"{_OFFICE}/wordprocessingml/2006/main",
    "wp": f"{_OFFICE}/drawingml/2006/wordprocessingDrawing",
}
_DECLARED = "".join(f' xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def part(root, content):
    return f"<{root}{_DECLARED}>{content}</{root}>"


def links(*targets):
    """A list of relationships, each a kind and a target. Their ids are rId1 and so on."""
    listed = "".join(
        f'<Relationship Id="rId{number}" Type="{NAMESPACES["r"]}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{listed}</Relationships>'


def document(body, **parts):
    """A Word file. Each further part is named for the kind of its relationship."""
    return zipped(
        {
            "_rels/.rels": links(("officeDocument", "word/document.xml")),
            "word/document.xml": part("w:document", f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": links(*((kind, f"{kind}.xml") for kind in parts)),
            **{f"word/{kind}.xml": content for kind, content in parts.items()},
        }
    )


def book_of(body):
    """An EPUB of one chapter."""
    rootfile = '<rootfile full-path="p.opf" media-type="application/oebps-package+xml"/>'
    package = """<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/><manifest>
    <item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>
    <spine><itemref idref="a"/></spine></package>"""
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": f"<container><rootfiles>{rootfile}</rootfiles></container>",
            "p.opf": package,
            "a.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>',
        }
    )


def find(content, member, path):
    return etree.fromstring(unzipped(content)[member]).xpath(path, namespaces=NAMESPACES)


def _opened(content):
    return io.BufferedReader(io.BytesIO(content))


def records(content, format_name, **options):
    return list(read_records(_opened(content), FormatOptions("a", format_name, **options)))


def texts(content, format_name):
    """The texts that would be translated, with their spans as numbered tags."""
    return [spelt(text) for record in records(content, format_name) for text in record.texts]


def assembled(content, format_name, translate, **options):
    """The output, given a function from a text to its `Translation`."""
    reading = FormatOptions("a", format_name, **{"language": "de", **options})
    found = list(read_records(_opened(content), reading))
    lines = b"".join(record.written(list(map(translate, record.texts))).data for record in found)
    output = io.BytesIO()
    format_of(reading).assemble(_opened(content), io.BytesIO(lines), output, reading)
    return output.getvalue()


def written(content, format_name, translate=str, **options):
    """The output, given a function of the spelt text."""
    return assembled(content, format_name, lambda text: translation(text, translate), **options)


def left(content, format_name):
    """How much of each kind is not translated."""
    return sum((Counter(one.untranslated) for one in records(content, format_name)), Counter())
