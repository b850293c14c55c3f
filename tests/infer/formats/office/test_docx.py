"""Word's documents, in the forms that Word saves."""

import json
import random
import re
from collections import Counter

import docx
import pytest
from lxml import etree

from sampan.infer import SampanError, Translation
from sampan.infer.formats.record import FormatFlag, Untranslated
from sampan.infer.text.marked import Marked
from tests.support.documents import shuffled
from tests.support.office import (
    HOSTILE,
    NAMESPACES,
    assembled,
    document,
    find,
    left,
    part,
    records,
    texts,
    unzipped,
    written,
    zipped,
)
from tests.support.stubs import run as run_job

BODY = "word/document.xml"
BOLD, RAISED = "<w:b/>", '<w:vertAlign w:val="superscript"/>'
COURIER = '<w:rFonts w:ascii="Courier New"/>'
NOTE = '<w:r><w:footnoteReference w:id="2"/></w:r>'
TAB, LINE, PAGE = (f"<w:r><w:{tag}/></w:r>" for tag in ("tab", "br", 'br w:type="page"'))
DELETED = '<w:del w:id="9"><w:r><w:delText>gone</w:delText></w:r></w:del>'
OTHER_LINK = '<w:hyperlink w:anchor="a"><w:r><w:t>site</w:t></w:r></w:hyperlink>'
EQUATION = "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>"


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def within(tag, *content):
    return f"<w:{tag}>{''.join(content)}</w:{tag.split()[0]}>"


def paragraph(*content, properties=""):
    """Plain strings among the content become runs."""
    runs = (one if one.startswith("<") else run(one) for one in content)
    return within("p", within("pPr", properties), *runs)


def field_mark(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def field_start(code):
    halves = (within("r", within("instrText", half)) for half in (code[:3], code[3:]))
    return field_mark("begin") + "".join(halves) + field_mark("separate")


def field(code, *result):
    return field_start(code) + "".join(result) + field_mark("end")


def bookmark(number, *content):
    start = f'<w:bookmarkStart w:id="{number}" w:name="b{number}"/>'
    return f'{start}{"".join(content)}<w:bookmarkEnd w:id="{number}"/>'


def link(*content):
    return within('hyperlink r:id="rId1"', *content)


def control(properties, *content):
    return within("sdt", within("sdtPr", properties), within("sdtContent", *content))


def text_box(text):
    box = within("txbxContent", paragraph(text))
    modern = within("drawing", f'<wp:anchor><wp:docPr id="1"/>{box}</wp:anchor>')
    older = within("pict", f"<v:shape>{box}</v:shape>")
    both = f"<mc:Choice>{modern}</mc:Choice><mc:Fallback>{older}</mc:Fallback>"
    return within("r", f"<mc:AlternateContent>{both}</mc:AlternateContent>")


def picture(description):
    frame = f'<wp:inline><wp:docPr id="2" descr="{description}"/></wp:inline>'
    return within("r", within("drawing", frame))


def style(name, content, kind="paragraph"):
    return within(f'style w:type="{kind}" w:styleId="{name}"', content)


def words(content, path="//w:t"):
    return "".join(find(content, BODY, f"{path}/text()"))


def names(elements):
    return " ".join(etree.QName(element).localname for element in elements)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (["Tran", "<w:proofErr/>", run("slate it", '<w:lang w:val="en"/>')], ["Translate it"]),
        ([run("中文", '<w:rFonts w:hint="eastAsia"/>'), "Word"], ["中文Word"]),
        ([run("All of it", BOLD), " "], ["All of it"]),
        ([run("A long label: ", BOLD), "go"], ["<1>A long label:</1> go"]),
        (
            ["So ", run("very", BOLD), " ", run("big", BOLD), run(",", "<w:i/>")],
            ["So <1>very big</1>,"],
        ),
        (["Say un", run("believ", BOLD), "able"], ["Say <1>unbelievable</1>"]),
        (["A co", DELETED, "lo", within("ins", run("u")), "r"], ["A<1/> <2>colour</2>"]),
        (["One", within("ins", run(", ")), "two"], ["One<1/>, two"]),
        (["See ", link(run("this "), run("page", BOLD))], ["See <1>this <2>page</2></1>"]),
        (["A ", link(run("we")), link(run("b", BOLD)), " it"], ["A <1>web</1><2/> it"]),
        (["A ", link(run("web")), OTHER_LINK], ["A <1>web</1> <2>site</2>"]),
        (["A ", link(run("web")), "by", OTHER_LINK], ["A <1>webby</1> <2>site</2>"]),
        (["A ", run("web", BOLD), field("HYPERLINK x", run("site"))], ["A <1>web</1> <2>site</2>"]),
        (["See ", field("HYPERLINK x", run("this")), "."], ["See <1>this</1>."]),
        (["Page ", field("PAGE", run("3")), " of ", EQUATION], ["Page <1/> of <2/>"]),
        (["In ", within("smartTag", "<w:smartTagPr/>", run("Rome"))], ["In <1>Rome</1>"]),
        (
            ["Dear ", control("", run("friend")), control("<w:date/>", run("May"))],
            ["Dear <1>friend</1><2/>"],
        ),
        (["So", bookmark(1), "me ", bookmark(2, run("words"))], ["Some <1>words</1>"]),
        ([PAGE, bookmark(1, bookmark(2, run("A title"))), NOTE], ["A title"]),
        (
            [field_start("TOC"), link(run("Aims"), TAB, field("PAGEREF a", run("2")))],
            ["Aims<1|><2/>"],
        ),
        (
            ["It", NOTE, " is 1", run("st", RAISED), " in m", run("2", RAISED)],
            ["It<1/> is 1st in m<2/>"],
        ),
        (["Big", run("see the note below", RAISED), " now"], ["Big <1>see the note below</1> now"]),
        (["Goes", LINE, "on", LINE, "Stops"], ["Goes <1/>on<2|>Stops"]),
        (["Goes ", LINE, "on"], ["Goes <1/>on"]),
        (["Then call ", run("for one in all", COURIER), " now"], ["Then call <1/> now"]),
        (["Hi ", run("J", '<w:rFonts w:ascii="Wingdings"/>')], ["Hi <1/>"]),
        (["Sign ", run("     ", "<w:u/>"), " here"], ["Sign <1/> here"]),
        (
            [
                within(
                    "r", within("ruby", within("rt", run("かん")), within("rubyBase", run("漢")))
                ),
                "字",
            ],
            ["漢字"],
        ),
        (
            [text_box("Inner"), "Outer ", picture("A cat"), " too"],
            ["Outer <1/> too", "Inner", "Inner", "A cat"],
        ),
        (["12.5", TAB, EQUATION], []),
    ],
)
def test_a_paragraph_is_read_as_whole_words_with_few_spans(content, expected):
    assert texts(document(paragraph(*content)), "docx") == expected


def test_formatting_links_and_notes_follow_their_words():
    source = document(paragraph("A ", run("red", BOLD), " ", link(run("car")), NOTE, " stops."))
    output = written(source, "docx", lambda _: "Une <2>voiture</2><3/> <1>rouge</1> freine.")
    assert words(output) == "Une voiture rouge freine."
    assert words(output, "//w:r[w:rPr/w:b]/w:t") == "rouge"
    assert (
        words(
            output, "//w:hyperlink[@r:id='rId1'][following-sibling::*[1]/w:footnoteReference]//w:t"
        )
        == "voiture"
    )


def test_a_span_is_described_alike_in_the_source_and_in_its_translation():
    def markup(content):
        (record,) = (record for record in records(content, "docx") if record.texts)
        return record.markup

    content = paragraph(run("Note", BOLD), " a long text ", link(run("here")))
    source = document(content, hyperlink="")
    output = written(source, "docx", lambda _: "<2>Hier</2> so <1>ein langer Hinweis</1>")
    assert markup(output) == markup(source)[::-1]
    assert "hyperlink.xml" in markup(output)[0]


def test_every_part_is_translated_and_named():
    note = within('footnote w:type="separator"', paragraph()) + within(
        "footnote", paragraph("Note")
    )
    cell = within(
        "tbl",
        '<w:tblPr><w:tblCaption w:val="Prices"/></w:tblPr>',
        within("tr", within("tc", paragraph("Cell"))),
    )
    watermark = within("r", within("pict", '<v:shape><v:textpath string="Draft"/></v:shape>'))
    source = document(
        paragraph("Body") + cell,
        header=part("w:hdr", paragraph(watermark)),
        footer=part("w:ftr", paragraph("Foot")),
        footnotes=part("w:footnotes", note),
        endnotes=part("w:endnotes", within("endnote", paragraph("End"))),
        comments=part("w:comments", within("comment", paragraph("Why"))),
        chart=part("c:chartSpace", "<c:strCache><c:pt><c:v>North</c:v></c:pt></c:strCache>"),
        diagramData=part("a:any", "<a:p><a:r><a:t>Step</a:t></a:r></a:p>"),
    )
    output = written(source, "docx", str.upper)
    assert {one.texts[0]: one.location for one in records(output, "docx") if one.texts} == {
        "BODY": "paragraph 1",
        "PRICES": "paragraph 1",
        "CELL": "paragraph 2",
        "NOTE": "footnote 1",
        "END": "endnote 1",
        "WHY": "comment 1",
        "DRAFT": "a header",
        "FOOT": "a footer",
        "NORTH": "a chart or SmartArt",
        "STEP": "a chart or SmartArt",
    }


def test_what_is_left_is_counted():
    styles = style("a3", '<w:name w:val="Source Code"/>')
    bound = '<w:dataBinding w:xpath="/ns1:coreProperties[1]/ns0:{}[1]"/>'
    body = [
        paragraph("By ", field("AUTHOR", run("Anna")), DELETED, run("secret", "<w:vanish/>")),
        paragraph("make all", properties='<w:pStyle w:val="a3"/>'),
        paragraph(run("make test", COURIER), run("note", RAISED)),
        control(bound.format("creator"), paragraph("Anna")),
        control(bound.format("title"), paragraph("A title")),
    ]
    source = document("".join(body), styles=part("w:styles", styles), oleObject="")
    assert (
        words(written(source, "docx", str.upper)) == "BY Annasecretmake allmake testnoteAnnaA TITLE"
    )
    assert left(source, "docx") == {
        Untranslated.FIELD: 2,
        Untranslated.DELETED: 1,
        Untranslated.HIDDEN: 1,
        Untranslated.CODE: 2,
        Untranslated.RAISED: 1,
        Untranslated.EMBEDDED: 1,
    }


def test_a_document_that_is_all_in_a_monospaced_font_is_prose():
    assert texts(document(paragraph(run("Act one", COURIER))), "docx") == ["Act one"]


def test_the_words_of_a_lists_numbers_are_translated():
    level = within("lvl", '<w:numFmt w:val="chineseCounting"/><w:lvlText w:val="第%1章"/>')
    source = document("", numbering=part("w:numbering", level))
    output = written(source, "docx", lambda _: "Kapitel <1/>")
    assert find(output, "word/numbering.xml", "//@w:val") == ["decimal", "Kapitel %1"]


@pytest.mark.parametrize(
    ("language", "properties", "script", "tag"),
    [
        ("de", "rFonts b sz lang", "val", "de-DE"),
        ("zh-Hant", "rFonts b sz lang", "eastAsia", "zh-TW"),
        ("ar", "rFonts b bCs sz szCs rtl lang", "bidi", "ar-EG"),
        ("hi", "rFonts b bCs sz szCs cs lang", "bidi", "hi-IN"),
    ],
)
def test_runs_and_defaults_name_the_target(language, properties, script, tag):
    defaults = within("docDefaults", within("rPrDefault", within("rPr", '<w:lang w:val="en"/>')))
    own = '<w:rFonts w:hint="eastAsia"/><w:b/><w:sz w:val="9"/><w:lang w:val="en"/>'
    content = paragraph(run("Go", own), properties='<w:keepNext/><w:jc w:val="left"/>')
    source = document(content, styles=part("w:styles", defaults))
    output = written(source, "docx", lambda _: "مع", language=language)
    assert names(find(output, BODY, "//w:rPr/*")) == properties
    for member in (BODY, "word/styles.xml"):
        assert find(output, member, f"//w:lang/@w:{script}") == [tag]
    assert bool(find(output, BODY, "//@w:hint")) == (script == "eastAsia")
    assert ("keepNext bidi jc" in names(find(output, BODY, "//w:pPr/*"))) == (language == "ar")


def test_direction_follows_the_words():
    arabic = written(document(paragraph("Go")), "docx", lambda _: "مع New York هنا", language="ar")
    assert words(arabic, "//w:r[not(w:rPr/w:rtl)]/w:t") == "New York"
    english = written(arabic, "docx", lambda _: "Go", language="en")
    assert find(english, BODY, "//w:bidi/@w:val | //w:rtl") == ["0"]


def test_a_strict_document_is_read_alike():
    members = unzipped(document(paragraph("So ", run("big", BOLD))))
    strict = {
        name: re.sub(rb"schemas.openxmlformats.org/(\w+)/2006", rb"purl.oclc.org/ooxml/\1", content)
        for name, content in members.items()
    }
    output = written(zipped(strict), "docx", str.upper)
    assert texts(output, "docx") == ["SO <1>BIG</1>"]
    assert NAMESPACES["w"].encode() not in unzipped(output)[BODY]


@pytest.mark.parametrize("order", [[0], [1, 0], [0, 1, 0, 1]])
def test_a_translation_with_other_spans_is_not_written(order):
    def translate(text):
        marked = Marked.of("x", *(text.spans[index] for index in order))
        return Translation(str(marked), marked=marked)

    source = document(paragraph("So ", run("big", BOLD)))
    (record,) = (record for record in records(source, "docx") if record.texts)
    assert record.written([translate(record.texts[0])]).flags == {0: FormatFlag.MARKUP}
    assert assembled(source, "docx", translate) == source


def test_a_bilingual_document_has_each_paragraph_twice_and_all_else_once():
    level = within('lvl w:ilvl="0"', '<w:pPr><w:ind w:left="720" w:hanging="360"/></w:pPr>')
    numbering = within('abstractNum w:abstractNumId="0"', level)
    numbering += within('num w:numId="1"', '<w:abstractNumId w:val="0"/>')
    content = paragraph(
        bookmark(1, run("Table "), field("SEQ Table", run("1"))),
        *(NOTE, " is ", link(run("here")), picture("A cat"), PAGE),
        properties='<w:numPr><w:numId w:val="1"/></w:numPr><w:sectPr/>',
    )
    source = document(content, numbering=part("w:numbering", numbering))
    output = written(source, "docx", str.upper, bilingual=True)
    assert [words(output, f"//w:p[{n}]//w:t") for n in (1, 2)] == [
        "Table 1 is here",
        "TABLE 1 IS HERE",
    ]
    assert not find(output, BODY, "//w:p[1]//*[self::w:br or self::w:sectPr or self::w:lang]")
    kept = set(names(find(output, BODY, "//w:p[2]//*[not(ancestor-or-self::w:rPr)]")).split())
    assert kept == {"pPr", "numPr", "numId", "ind", "sectPr", "r", "t", "hyperlink", "br"}
    assert find(output, BODY, "//w:p[2]/w:pPr//@w:val | //@w:left | //@w:hanging") == ["0", "720"]
    assert find(output, BODY, "//@descr") == ["A cat / A CAT"]


def random_content(chance, ids, depth=0):
    def inner():
        return random_content(chance, ids, depth + 1)

    def crossed():
        first, second = (bookmark(next(ids), "|").split("|") for _ in range(2))
        return first[0] + inner() + second[0] + inner() + first[1] + inner() + second[1]

    def text():
        styles = ["", "", "", BOLD, "<w:i/>", RAISED, COURIER, "<w:vanish/>"]
        pieces = ["one ", "tw", "o", " ", "Three. ", "中文", "4", ", ", "*", "\ufffc", "&amp;"]
        return run("".join(chance.choices(pieces, k=2)), chance.choice(styles))

    nested = [
        crossed,
        lambda: link(inner()),
        lambda: within(f'ins w:id="{next(ids)}"', inner()),
        lambda: control("", inner()),
        lambda: bookmark(next(ids), inner()),
        lambda: field(chance.choice(["REF a", "SEQ b"]), inner()),
    ]
    fixed = [NOTE, TAB, LINE, PAGE, DELETED, EQUATION, text_box("Box"), picture("Cat")]
    makers = [*[text] * 12, *[lambda: chance.choice(fixed)] * 4, *(nested if depth < 2 else ())]
    return "".join(chance.choice(makers)() for _ in range(chance.randint(0, 6 - 2 * depth)))


def random_document(seed):
    chance, ids = random.Random(seed), iter(range(100, 10_000))
    return document("".join(within("p", random_content(chance, ids)) for _ in range(4)))


def structure(content):
    """Each element but for runs and their text, with the names of those around it."""
    found = find(content, BODY, "//*[not(ancestor-or-self::w:rPr or self::w:r or self::w:t)]")
    return Counter((one.tag, one.text, names(one.iterancestors())) for one in found)


def letters(content):
    return Counter(re.sub(r"\s", "", words(content).upper()))


@pytest.mark.parametrize("seed", [*range(37), 238, 331, 481])
def test_any_document_round_trips_and_keeps_its_structure(seed):
    source, chance = random_document(seed), random.Random(seed)
    assert written(source, "docx") == source
    moved = assembled(source, "docx", lambda text: shuffled(text, chance))
    assert letters(moved) == letters(source)
    hostile = written(source, "docx", lambda text: f"{HOSTILE}{text}{HOSTILE}")
    for output in (moved, hostile):
        assert structure(output) == structure(source)
        assert written(output, "docx") == output
        # A raised word is small print where it stands alone, but not once it follows another.
        has_each_text = len(texts(output, "docx")) == len(texts(source, "docx"))
        assert has_each_text or Untranslated.RAISED in left(output, "docx")
        assert not find(output, BODY, "//w:bookmarkEnd[@w:id = following::w:bookmarkStart/@w:id]")

    both = written(source, "docx", lambda text: f"X{text}", bilingual=True)
    assert find(both, BODY, "//@w:id | //@id") == find(source, BODY, "//@w:id | //@id")


def test_a_job_translates_a_file_that_python_docx_opens(tmp_path):
    made = docx.Document()
    made.add_heading("A title")
    made.add_paragraph("Some ").add_run("words").bold = True
    made.save(tmp_path / "a.docx")
    run_job(tmp_path / "a.docx", tmp_path / "b.docx")
    opened = docx.Document(tmp_path / "b.docx")
    assert [one.text for one in opened.paragraphs] == ["A TITLE", "SOME WORDS"]
    assert [one.text for one in opened.paragraphs[1].runs if one.bold] == ["WORDS"]


def test_a_stopped_job_resumes_to_the_same_file_and_names_its_findings(tmp_path, monkeypatch):
    def stopping(text):
        if "three" in text:
            raise SampanError("Stopped.")
        return losing_numbers(text)

    def losing_numbers(text):
        return text.upper().replace("1250", "")

    monkeypatch.setattr("sampan.infer.window.WINDOW_LINES", 3)  # so one ends on the code
    contents = ["It costs 1250 euros", run("make test", COURIER), "two", "three", "four"]
    (source := tmp_path / "a.docx").write_bytes(document("".join(map(paragraph, contents))))
    run_job(source, tmp_path / "whole.docx", losing_numbers)
    with pytest.raises(SampanError, match="Stopped"):
        run_job(source, tmp_path / "b.docx", stopping)
    assert (tmp_path / "b.docx.partial").read_text().count("\n") == 2
    run_job(source, tmp_path / "b.docx", losing_numbers, report=tmp_path / "report")
    assert (tmp_path / "b.docx").read_bytes() == (tmp_path / "whole.docx").read_bytes()
    finding = json.loads((tmp_path / "report").read_text().splitlines()[0])
    assert finding["location"] == "paragraph 1"
    assert finding["translation"].startswith("IT COSTS")


def test_an_update_keeps_a_correction_with_its_formatting(tmp_path):
    source, output = tmp_path / "a.docx", tmp_path / "b.docx"
    first = paragraph(run("A long warning", BOLD), " to ", link(run("read")))
    source.write_bytes(document(first + paragraph("Old text")))
    run_job(source, output)
    corrected = paragraph(link(run("Lies")), " diese sehr lange ", run("Warnung", BOLD))
    output.write_bytes(document(corrected + paragraph("OLD TEXT")))
    source.write_bytes(document(paragraph("New text") + first))
    run_job(source, output)
    updated = output.read_bytes()
    assert texts(updated, "docx") == ["NEW TEXT", "<1>Lies</1> diese sehr lange <2>Warnung</2>"]
    assert words(updated, "//w:r[w:rPr/w:b]/w:t") == "Warnung"
