import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import Untranslated
from tests.support.documents import shuffled
from tests.support.formats import HOSTILE
from tests.support.office import assembled, records, texts, unzipped, written, zipped
from tests.support.stubs import run

XHTML = "application/xhtml+xml"
NAV = '<nav epub:type="toc"><ol><li><a href="text/one.xhtml">first</a></li></ol></nav>'
NCX = """<?xml version="1.0"?>
<!DOCTYPE ncx PUBLIC "-//NISO//DTD ncx 2005-1//EN" "http://www.daisy.org/z3986/2005/ncx-2005-1.dtd">
<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/" xml:lang="en">
<docTitle><text>a book</text></docTitle><docAuthor><text>Ann</text></docAuthor>
<navMap><navPoint><navLabel><text>first
  part</text></navLabel></navPoint></navMap>
<pageList><pageTarget><navLabel><text>iv</text></navLabel></pageTarget></pageList></ncx>"""


def page(body):
    return (
        '<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops" '
        f'xml:lang="en"><head><title/></head><body>{body}</body></html>'
    )


def book(body="<p>words</p>", href="text/one.xhtml", name=None, spine="", items="", **members):
    package = f"""<package xmlns="http://www.idpf.org/2007/opf" version="3.0" xml:lang="en">
    <metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:identifier>an id</dc:identifier>
    <dc:title>a book</dc:title><dc:creator>Ann</dc:creator><dc:language id="l">en</dc:language>
    </metadata><manifest>
    <item id="nav" href="nav.xhtml" media-type="{XHTML}"/>
    <item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>
    <item id="one" href="{href}" media-type="{XHTML}"/>{items}
    </manifest><spine {spine}><itemref idref="one"/></spine></package>"""
    rootfile = '<rootfile full-path="b/p.opf" media-type="application/oebps-package+xml"/>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": f"<container><rootfiles>{rootfile}</rootfiles></container>",
            "b/p.opf": package,
            "b/nav.xhtml": page(NAV),
            "b/toc.ncx": NCX,
            f"b/{name or href}": page(body),
            **members,
        }
    )


def found(content, member, name):
    return list(etree.fromstring(unzipped(content)[f"b/{member}"]).iter(f"{{*}}{name}"))


def words(content, member, name):
    return ["".join(element.itertext()) for element in found(content, member, name)]


def upper(content, **options):
    return written(content, "epub", str.upper, **{"source_language": "en", **options})


def test_chapters_both_contents_the_title_and_the_language():
    source = book('<p>a <em>red</em> pear<a id="x"/></p><pre>code</pre>')
    expected = ["a book", "a <1>red</1> pear<2/>", "<1>first</1>", "a book", "first part"]
    assert texts(source, "epub") == expected
    output = upper(source)
    translated = page('<p>A <em>RED</em> PEAR<a id="x"/></p><pre>code</pre>')
    assert unzipped(output)["b/text/one.xhtml"].decode() == translated.replace('"en"', '"de"')
    assert words(output, "nav.xhtml", "a") == ["FIRST"]
    assert words(output, "toc.ncx", "text") == ["A BOOK", "Ann", "FIRST PART", "iv"]
    metadata = [element.text for element in found(output, "p.opf", "metadata")[0]]
    assert metadata == ["an id", "A BOOK", "Ann", "de"]
    assert not any(b'lang="en"' in member for member in unzipped(output).values())
    assert output[30:58] == b"mimetypeapplication/epub+zip"


@pytest.mark.parametrize(
    ("href", "name"),
    [
        ("a%20b/%E7%AB%A0.html", "a b/章.html"),
        ("100%25.html", "100%25.html"),
        ("x/../caf%C3%A9.html", "cafe\u0301.html"),
    ],
)
def test_a_chapter_is_found_however_its_name_is_written(href, name):
    assert words(upper(book(href=href, name=name)), name, "p") == ["WORDS"]


def test_a_name_is_utf8_even_if_its_archive_does_not_say_so():
    source = book(href="%C3%A9.html", name="XY.html").replace(b"XY.html", "é.html".encode())
    assert words(upper(source), "é.html", "p") == ["WORDS"]


def test_an_entry_of_the_contents_stays_within_its_link():
    assert words(written(book(), "epub", "the {}.".format), "nav.xhtml", "a") == ["the first."]


@pytest.mark.parametrize("encoding", ["UTF-16", "GB18030"])
def test_a_chapter_in_another_encoding_becomes_utf8(encoding):
    chapter = f'<?xml version="1.0" encoding="{encoding}"?>{page("<p>梨 pear</p>")}'
    source = book(**{"b/text/one.xhtml": chapter.encode(encoding)})
    assert words(upper(source), "text/one.xhtml", "p") == ["梨 PEAR"]


def encrypted(algorithm):
    method = f'<EncryptedData><EncryptionMethod Algorithm="{algorithm}"/></EncryptedData>'
    return book(**{"META-INF/encryption.xml": f"<encryption>{method}</encryption>", "f": b"\xff"})


def test_an_obfuscated_font_is_copied():
    assert unzipped(upper(encrypted("http://www.idpf.org/2008/embedding")))["f"] == b"\xff"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encrypted("http://www.w3.org/2001/04/xmlenc#aes128-cbc"), "encrypted by DRM"),
        (book(name="other.xhtml"), "its chapter text/one.xhtml is missing"),
        (book(**{"b/text/one.xhtml": bytes(range(256))}), "b/text/one.xhtml in a is"),
        (zipped({"mimetype": "application/epub+zip"}), "it has no META-INF/container.xml"),
    ],
    ids=["drm", "missing", "binary", "empty"],
)
def test_a_book_that_cannot_be_read_is_refused_by_name(content, message):
    with pytest.raises(SampanError, match=message):
        upper(content)


@pytest.mark.parametrize(
    ("language", "progression", "mode"),
    [("en", "ltr", "horizontal-tb"), ("ar", "rtl", "horizontal-tb"), ("zh", "rtl", "vertical-rl")],
)
def test_a_vertical_book_turns_as_its_new_language_needs(language, progression, mode):
    style = "html { -epub-writing-mode: vertical-rl } /* \xff */".encode("latin-1")
    source = book(
        spine='page-progression-direction="rtl"',
        items='<item id="s" href="s.css" media-type="text/css"/>',
        **{"b/s.css": style},
    )
    output = upper(source, source_language="ja", language=language)
    assert found(output, "p.opf", "spine")[0].get("page-progression-direction") == progression
    assert unzipped(output)["b/s.css"] == style.replace(b"vertical-rl", mode.encode())


def test_the_text_of_a_picture_is_counted():
    item = '<item id="s" href="s.svg" media-type="image/svg+xml"/>'
    source = book(items=item, **{"b/s.svg": "<svg><text>a</text><text x='1'>b</text></svg>"})
    counts = sum((Counter(record.untranslated) for record in records(source, "epub")), Counter())
    assert counts == {Untranslated.DRAWN: 2}


def test_a_bilingual_book_has_both_languages_and_no_id_twice():
    output = upper(book('<p id="p">a <em id="e">red</em> pear</p>'), bilingual=True)
    assert words(output, "text/one.xhtml", "p") == ["a red pear A RED PEAR"]
    assert [one.get("id") for one in found(output, "text/one.xhtml", "em")] == ["e", None]
    assert words(output, "nav.xhtml", "a") == ["first / FIRST"]
    assert words(output, "toc.ncx", "text")[2] == "first part / FIRST PART"
    assert words(output, "p.opf", "title") == ["a book / A BOOK"]
    languages = [(one.get("id"), one.text) for one in found(output, "p.opf", "language")]
    assert languages == [("l", "en"), (None, "de")]


def test_a_job_reports_the_chapter(tmp_path):
    (source := tmp_path / "a.epub").write_bytes(book("<p>words</p><p>lost</p>"))
    output, report = tmp_path / "b.epub", tmp_path / "report.jsonl"
    run(source, output, lambda text: "" if "lost" in text else text.upper(), report=report)
    assert words(output.read_bytes(), "text/one.xhtml", "p") == ["WORDS", "lost"]
    entries = map(json.loads, report.read_text().splitlines())
    assert [one["location"] for one in entries if one["source"] == "lost"] == ["b/text/one.xhtml"]


def test_an_update_keeps_a_correction(tmp_path):
    (source := tmp_path / "a.epub").write_bytes(book("<p>one <b>pear</b></p>"))
    run(source, output := tmp_path / "b.epub")
    members = unzipped(output.read_bytes())
    output.write_bytes(
        zipped({name: one.replace(b"PEAR", b"Birne") for name, one in members.items()})
    )
    source.write_bytes(book("<p>new</p><p>one <b>pear</b></p>"))
    run(source, output)
    assert words(output.read_bytes(), "text/one.xhtml", "p") == ["NEW", "ONE Birne"]


_INLINE = st.sampled_from(
    [
        *("pear ", "梨", "&amp;&#160;", "<em>a red</em> ", "<br/>", '<a id="x"/>', "<!-- c -->"),
        *('<img alt="a pear" src="p.png"/>', '<a href="n.xhtml" epub:type="noteref">1</a>'),
        *("<ruby>梨<rt>なし</rt></ruby>", "<![CDATA[a < b]]>", "<script/>", "<code>x</code>"),
    ]
)
_BODIES = st.lists(st.lists(_INLINE, max_size=5).map("".join).map("<p>{}</p>".format), max_size=3)


def _elements(content):
    parsed = [data for name, data in unzipped(content).items() if name != "mimetype"]
    names = [etree.QName(one).localname for data in parsed for one in etree.XML(data).iter("{*}*")]
    return Counter(name for name in names if name not in ("ruby", "rt"))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(_BODIES, st.text(HOSTILE + "\x00\x0b\ufffe;-!", max_size=9), st.randoms())
def test_any_translator_leaves_well_formed_xml_with_the_same_elements(paragraphs, noise, chance):
    source = book("".join(paragraphs))
    assert written(source, "epub", language="en") == source

    def hostile(text):
        return f"&nbsp;]]>{noise}{text}"

    assert _elements(written(source, "epub", hostile)) == _elements(source)
    mixed = assembled(source, "epub", lambda text: shuffled(text, chance))
    assert _elements(mixed) == _elements(source)
    assert _elements(written(source, "epub", hostile, bilingual=True)) >= _elements(source)
