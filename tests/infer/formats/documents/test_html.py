"""HTML: what is translated, what stays, and that the page's declarations stay true."""

import codecs
import random

import pytest

from sampan.infer.formats.documents.document import join
from sampan.infer.formats.documents.html import parse_html
from tests.support.markup import hostile, records, rewritten, shape, texts
from tests.support.stubs import run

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
    for seed in range(1000):
        page = "".join(random.Random(seed).choices(PARTS, k=12))
        assert rewritten(page, "html", str) == page
        written = rewritten(page, "html", hostile(seed))
        assert shape(written) == shape(page), (page, written)
        assert len(records(written, "html")) == len(records(page, "html"))


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>One\n  <b>bold</b> word.<p>Next", ["One <1>bold</1> word.", "Next"]),
        ("我喜欢\n<ruby>猫<rp>(<rt>māo<rp>)</ruby>。", ["我喜欢猫。"]),
        ("Type <code>ls <b>-l</b></code> or <img alt=this>", ["Type <1/> or <2/>", "this"]),
        ("A name<br>\nA street<br>and more", ["A name\t<1>A street <2>and more"]),
        ("<a href=a>Home</a> <a href=b>About</a>", ["<1>Home</1>\t<2><3>About</3>"]),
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
            "<html lang=de xml:lang='de'><p lang=\"de\"><i lang=la>",
        ),
    ],
)
def test_only_prose_changes(page, expected, tmp_path):
    (tmp_path / "a.html").write_text(page)
    run(tmp_path / "a.html", tmp_path / "b.html")
    assert (tmp_path / "b.html").read_text() == expected


def test_a_string_is_translated_without_a_file_and_escaped():
    segments = parse_html("<p title='a'>b</p>")
    assert [text for segment in segments for text in segment.texts] == ["a", "b"]
    written = join(segments, ['it\'s "<"', "<i> & {{x}}"])
    assert written == "<p title='it&#39;s \"&lt;\"'>&lt;i&gt; &amp; &#123;{x}}</p>"


@pytest.mark.parametrize(
    ("code", "tag"), [("deu_Latn", "de"), ("zho_Hant", "zh-Hant"), ("pt_BR", "pt-BR"), ("zh", "zh")]
)
def test_lang_is_a_tag_that_browsers_know(code, tag):
    assert rewritten("<html lang=en>", "html", language=code) == f"<html lang={tag}>"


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
