"""HTML: what is translated, what stays, and that the page's declarations stay true."""

import codecs
import random
from xml.etree import ElementTree

import pytest

from sampan.infer import Translation
from sampan.infer.formats.documents.document import join
from sampan.infer.formats.documents.html import parse_html
from sampan.infer.text.marked import Kind
from tests.support.markup import (
    flags,
    hostile,
    records,
    reordered,
    rewritten,
    shape,
    texts,
    untranslated,
)
from tests.support.stubs import run

CHARSET = '<meta charset="utf-8" />'
PARTS = [
    *["word", "two words", "猫", " ", "\n", "\r\n", "&amp;", "&lt;1&gt;", "&nbsp;", "1 < 2", "& "],
    *[
        "<p>",
        "</P>",
        "<b>",
        "</b>",
        "<a href=x title=tip>",
        "</a>",
        "<br>",
        "<li>",
        "<td>",
        "</ul>",
    ],
    *['<img alt="a &amp; b">', "<input placeholder='name'>", "<code>a</code>", "<pre>\n b</pre>"],
    *["<!-- c -->", "<script>a<b</script>", "<title>t</title>", "<i translate=no>", "</i>"],
]


def test_any_page_keeps_its_bytes_or_its_markup():
    for seed in range(500):
        page = "<meta charset=utf-8>" + "".join(random.Random(seed).choices(PARTS, k=12))
        assert rewritten(page, "html", str) == page
        written = rewritten(page, "html", hostile(seed))
        assert shape(written) == shape(page), (page, written)
        assert len(records(written, "html")) == len(records(page, "html"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("So <del>cats</del><ins>dogs</ins>", "So <1>cats</1> <2>dogs</2>"),
        ("So <a href=a>cats</a><a href=b>dogs</a>", "So <1>cats</1> <2>dogs</2>"),
        ("Big<sup>see below</sup>", "Big <1>see below</1>"),
        ("So <b>cat</b><i>fish</i>", "So <1>cat</1><2>fish</2>"),
    ],
)
def test_words_that_only_links_or_edits_part_are_read_apart(source, expected):
    assert texts(source, "html") == [expected]
    assert rewritten(source, "html", str) == source


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>One\n  <b>bold</b> word.<p>Next", ["One <1>bold</1> word.", "Next"]),
        ("我喜欢\n<ruby>猫<rp>(<rt>māo<rp>)</ruby>。", ["我喜欢猫。"]),
        ("Type <code>ls <b>-l</b></code> or <img alt=this>", ["Type <1/> or <2/>", "this"]),
        ("A name<br>\nA street<br>and more", ["A name<1|>A street <2/>and more"]),
        ("<a href=a>Home</a> <a href=b>About</a>", ["<1>Home</1><2|><3>About</3>"]),
        ("Not &lt;1&gt; but <i>this</i>", ["Not <1> but <2>this</2>"]),
        ("<p translate=no>Name<p>Text", ["Text"]),
        ("<li class='a notranslate'><b>Name<li>Text", ["Text"]),
        ("<div translate=no><div>Name</div>Name<p translate=yes>Text</div>More", ["Text", "More"]),
        ("<p>A stray <code>tag</p><p>Text", ["A stray <1/>", "Text"]),
        ("<textarea placeholder=Name>a<b</textarea><style>p{}</style>", ["Name"]),
        ("<noscript><p>Turn it on</p></noscript>", ["Turn it on"]),
        ('<script src="a"/><p>Text</p>', ["Text"]),
        ("Press <svg><title>x</title><path/></svg> now", ["Press <1/> now"]),
        ('Text<a href="cut', ["Text"]),
    ],
)
def test_what_the_model_is_given(page, expected):
    assert texts(page, "html") == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<P CLASS=a>one &amp; <b>two<p>\n  three\n", "<P CLASS=a>ONE &amp; <b>TWO<p>\n  THREE\n"),
        ("<a title=tip href='a b'>go</a>", "<a title=\"TIP\" href='a b'>GO</a>"),
        ("<a data-x=' title=a' title='b'>", "<a data-x=' title=a' title='B'>"),
        ("<b>one</b>&nbsp;&raquo;\n<b>two</b>", "<b>ONE</b>&nbsp;&raquo;\n<b>TWO</b>"),
        ("a <ruby>cat<rt>kat</rt></ruby> naps", "A CAT NAPS"),
        ("{% if a<b %}hi {{ a > b }}{% endif %}", "{% if a<b %}HI {{ a > b }}{% endif %}"),
        ('<p>hi <?php echo "<b>a</b>" ?> you', '<p>HI <?php echo "<b>a</b>" ?> YOU'),
        ('<a title="{% t "a" %}">go</a>', '<a title="{% t "a" %}">GO</a>'),
        (
            "<html lang=fr xml:lang='en'><p lang=\"en-GB\"><i lang=la>",
            f"<html lang=de xml:lang='de'>{CHARSET}<p lang=\"de\"><i lang=la>",
        ),
        ('<b class="material-icons">home</b> go', '<b class="material-icons">home</b> GO'),
        (
            "<mat-icon>add</mat-icon><i class=icon-text>add</i>",
            "<mat-icon>add</mat-icon><i class=icon-text>ADD</i>",
        ),
        ("a <a href=t>#<span>forest</span></a> walk", "A <a href=t>#<span>forest</span></a> WALK"),
        (
            '<option> a "b"\n<option value=1>c</option>',
            '<option value="a &quot;b&quot;"> A "B"\n<option value=1>C</option>',
        ),
        ("<option>day {{ n }}</option>", "<option>day {{ n }}</option>"),
        (
            "<optgroup label=days><a aria-label='go'>",
            "<optgroup label=\"DAYS\"><a aria-label='GO'>",
        ),
        (
            "<input type=submit value='go'><input value='go'>",
            "<input type=submit value='GO'><input value='go'>",
        ),
        ("<input type=submit name=do value='go'>", "<input type=submit name=do value='go'>"),
        (
            "<meta name=description content='a'><meta name=robots content='all'>",
            "<meta name=description content='A'><meta name=robots content='all'>",
        ),
        ("<meta property=og:title content='a'>", "<meta property=og:title content='A'>"),
        ("<ruby id=r>cat<rt>kat</rt></ruby> naps", '<span id="r"></span>CAT NAPS'),
    ],
)
def test_only_prose_changes(page, expected, tmp_path):
    (tmp_path / "a.html").write_text(page)
    run(tmp_path / "a.html", tmp_path / "b.html")
    assert (tmp_path / "b.html").read_text() == expected


@pytest.mark.parametrize(
    ("page", "spans"),
    [
        ("Of 2<sup>16</sup> books", [(Kind.ATTACHED, "16")]),
        ("Drink H<sub>2</sub>O", [(Kind.ATTACHED, "2")]),
        ("Built.<sup><a href=#r><span>[</span>4]</a></sup> Old", [(Kind.ATTACHED, "[4]")]),
        ("Built<a href=#r><sup>a</sup></a>", [(Kind.ATTACHED, "a")]),
        ("Built <a href=#r>[4]</a>.", [(Kind.ATTACHED, "[4]")]),
        ("Dated by <sup>14</sup>C", [(Kind.OPENING, "14")]),
        ('Built<a epub:type="noteref" href="#n">12</a>', [(Kind.ATTACHED, "12")]),
        ('Go <span role="doc-pagebreak">xiv</span>on', [(Kind.ASIDE, "")]),
        ('<nav epub:type="page-list">See <a href=p>iv</a>', [(Kind.ASIDE, "")]),
        ("Go <a id=x></a>on<!-- c -->", [(Kind.ASIDE, ""), (Kind.ASIDE, "")]),
        ("Built.<sub>Small print here</sub>", [(Kind.OPENING, ""), (Kind.CLOSING, "")]),
        ("<sub>Note</sub>", [(Kind.OPENING, ""), (Kind.CLOSING, "")]),
    ],
)
def test_a_superscript_or_a_note_mark_is_one_span(page, spans):
    (text,) = [text for segment in parse_html(page) for text in segment.texts]
    assert [(span.kind, span.text) for span in text.spans] == spans


def test_pairs_may_come_back_in_another_order():
    page = "He <b>bought</b> a <a href=h title=tip>house</a>"
    words = {"He <1>bought</1> a <2>house</2>": "Ein <2>Haus</2> <1>kaufte</1> er", "tip": "Tipp"}
    expected = 'Ein <a href=h title="Tipp">Haus</a> <b>kaufte</b> er'
    assert rewritten(page, "html", words.get) == expected
    for seed in range(300):
        page = "<meta charset=utf-8>" + "".join(random.Random(seed).choices(PARTS, k=12))
        tags = [sorted(map(str, shape(form))) for form in (page, reordered(page, "html", seed))]
        assert tags[0] == tags[1], page


@pytest.mark.parametrize("translation", ["<1>x <2>y</2></1>", "</1>x<1> <2>y</2>", "<1>x</1>"])
def test_a_block_whose_structure_would_change_is_left_and_flagged(translation):
    page = "<p>See <a href=a>this</a> or <a href=b>that</a>"
    assert rewritten(page, "html", lambda _: translation) == page
    assert flags(page, "html", lambda _: translation) == ["markup"]


def test_what_is_not_translated_is_counted():
    page = "<pre>a <b>b</b>\n\nc</pre><p>Type <code>ls</code><p translate=no>Name"
    page += "<p>Text <!-- stray\n<p>One\n<p>Two"
    assert untranslated(page, "html") == {"CODE": 2, "EXEMPT": 1, "COMMENT": 3}


def test_a_string_is_translated_without_a_file_and_escaped():
    segments = parse_html("<p title='a'>b</p>")
    assert [text for segment in segments for text in segment.texts] == ["a", "b"]
    written = join(segments, map(Translation, ['it\'s "<"', "<i> & {{x}}"])).text
    assert written == "<p title='it&#39;s \"&lt;\"'>&lt;i&gt; &amp; &#123;{x}}</p>"


@pytest.mark.parametrize(
    ("code", "tag"), [("deu_Latn", "de"), ("zho_Hant", "zh-Hant"), ("pt_BR", "pt-BR"), ("zh", "zh")]
)
def test_lang_is_a_tag_that_browsers_know(code, tag):
    assert rewritten("<html lang=en>", "html", language=code) == f"<html lang={tag}>{CHARSET}"


@pytest.mark.parametrize(
    "declaration",
    [
        "<meta charset={}>",
        '<!--<meta charset=big5>--><META http-equiv=Content-Type content="text/html;charset={}">',
        "<?xml version='1.0' encoding='{}'?>",
    ],
)
@pytest.mark.parametrize(
    ("label", "saved_as"),
    [("gb2312", "gbk"), ("gb2312", "utf-8"), ("iso-2022-jp", "iso-2022-jp"), ("gbk", "utf-16")],
)
def test_a_declared_charset_is_obeyed_and_stays_true(declaration, label, saved_as):
    page = f"{declaration}<p>日本</p>"
    written = rewritten(page.format(label).encode(saved_as), "html")
    assert written.removeprefix(codecs.BOM_UTF8) == page.format("utf-8").encode()


@pytest.mark.parametrize(
    "page",
    [
        "<!doctype html>\n<!-- c --><html>\n<head>{}<title>a</title>",
        "<!DOCTYPE html>{}a<header>",
        "{}<title>a</title>",
        "<p>a fragment",
        "<?xml version='1.0'?><html><head></head></html>",
    ],
)
def test_a_whole_page_declares_its_charset_once(page):
    written = rewritten(page.format(""), "html", str)
    assert written == page.format(CHARSET) == rewritten(written, "html", str)


@pytest.mark.parametrize(
    ("source", "target", "page", "expected"),
    [
        ("en", "ar", "<html><body><p dir=ltr>", '<html dir="rtl"><body><p dir=rtl>'),
        (
            "en",
            "he",
            "<body><p lang=fr dir=ltr><pre dir=ltr>",
            '<body dir="rtl"><p lang=fr dir=ltr><pre dir=ltr>',
        ),
        (
            "fa",
            "en",
            "<html dir=rtl><p dir=ltr><p dir=auto>",
            "<html dir=ltr><p dir=ltr><p dir=auto>",
        ),
        ("en", "de", "<html><p dir=rtl>", "<html><p dir=rtl>"),
    ],
)
def test_the_direction_follows_the_language(source, target, page, expected):
    assert join(parse_html(page, source, target), []).text == expected


XML_PARTS = [
    *["word", "two words", " ", "&amp;", "&own;", "&#160;", "<![CDATA[ a > <b ]]>", "<?pi a?>"],
    *["<br/>", "<br></br>", '<img alt="a" id="{id}"></img>', '<a id="{id}"/>', "<title/>", "<p/>"],
    *[
        "<b>{}</b>",
        '<a id="{id}" href="u">{}</a>',
        "<div>{}</div>",
        "<i>{}</i>",
        "<m:math>{}</m:math>",
    ],
]


def xhtml(chance, depth=0):
    parts = chance.choices(XML_PARTS, k=4 - depth)
    return "".join(part.format(xhtml(chance, depth + 1), id=chance.random()) for part in parts)


@pytest.mark.parametrize("bilingual", [False, True])
def test_xhtml_stays_well_formed_with_each_id_once(bilingual):
    def ids(page):
        found = ElementTree.fromstring(page).iterfind(".//*[@id]")
        return sorted(element.get("id") for element in found)

    start = '<?xml version="1.0"?><!DOCTYPE html [<!ENTITY own "x">]><html xmlns:m="m">'
    for seed in range(100):
        page = f"{start}{xhtml(random.Random(seed))}</html>"
        translate = hostile(seed)
        written = rewritten(
            page, "html", lambda text, f=translate: f(text) + "\x01", bilingual=bilingual
        )
        assert ids(written) == ids(page) == ids(reordered(page, "html", seed)), page
        assert written.count("&own;") >= page.count("&own;")


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            "<p id=a>go <b id=b>on</b><!--c--></p>",
            "<p id=a>go <b id=b>on</b><!--c--> <br />[GO <b>ON</b>]</p>",
        ),
        ("<li><a href=u title=tip>home</a>", '<li><a href=u title="tip / TIP">home / [HOME]</a>'),
        ("<meta charset=utf-8><title>a</title>", "<meta charset=utf-8><title>a / A</title>"),
        ("<p><img src=a>name <input name=n>", "<p><img src=a>name <input name=n> <br />[NAME]"),
        ("{% if a %}hi {{ b }}{% endif %}", "{% if a %}hi {{ b }} <br />[HI {{ b }}]{% endif %}"),
        ("<p lang=en>OK</p>", "<p lang=en>OK</p>"),
    ],
)
def test_both_languages(page, expected):
    span = '<span class="translation" lang="de" dir="ltr">'
    written = rewritten(page, "html", bilingual=True)
    assert written == expected.replace("[", span).replace("]", "</span>")
