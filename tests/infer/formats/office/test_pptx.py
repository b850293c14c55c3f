"""PowerPoint's presentations."""

import io
import random
import re
from collections import Counter

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from sampan.infer.formats.record import Untranslated
from tests.support.documents import shuffled
from tests.support.office import (
    HOSTILE,
    assembled,
    find,
    left,
    links,
    part,
    records,
    texts,
    unzipped,
    written,
    zipped,
)

SLIDE = "ppt/slide.xml"
NUMBER = '<a:fld type="slidenum"><a:t>2</a:t></a:fld>'
LINK = '<a:hlinkClick r:id="rId1"/>'


def run(text, attributes="", properties=""):
    return f"<a:r><a:rPr {attributes}>{properties}</a:rPr><a:t>{text}</a:t></a:r>"


def presentation(*paragraphs):
    listed = '<p:sldIdLst><p:sldId id="256" r:id="rId1"/></p:sldIdLst><a:lvl1pPr algn="l" rtl="0"/>'
    return zipped(
        {
            "_rels/.rels": links(("officeDocument", "/ppt/presentation.xml")),
            "ppt/presentation.xml": part("p:presentation", listed),
            "ppt/_rels/presentation.xml.rels": links(("slide", "slide.xml")),
            SLIDE: part("p:sld", "".join(f"<a:p>{one}</a:p>" for one in paragraphs)),
        }
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([run("A ", 'lang="en-US" dirty="0"'), run("tpyo", 'err="1"')], "A tpyo"),
        (
            [run("Go "), run("to the ", "", LINK), run("page", 'b="1"', LINK)],
            "Go <1>to the <2>page</2></1>",
        ),
        (
            [run("Slide "), NUMBER, "<a:br/>", run("In m"), run("2", 'baseline="30000"')],
            "Slide <1/><2|>In m<3/>",
        ),
    ],
)
def test_a_paragraph_is_read_as_whole_words_with_few_spans(content, expected):
    assert texts(presentation("".join(content)), "pptx") == [expected]


def test_a_link_follows_its_words_and_the_language_and_direction_are_the_targets():
    content = run("A long name", 'err="1"', LINK) + run(" is") + '<a:endParaRPr lang="en"/>'
    output = written(presentation(content), "pptx", lambda _: "هو <1>اسم</1>", language="he")
    assert find(output, SLIDE, "//a:r[a:rPr/a:hlinkClick]/a:t/text()") == ["اسم"]
    assert find(output, SLIDE, "//@lang | //@err") == ["he-IL"] * 3
    assert find(output, SLIDE, "//a:p/*[1]/@rtl") == ["1"]
    assert find(output, "ppt/presentation.xml", "//a:lvl1pPr/@*") == ["r", "1"]


def test_two_links_within_a_word_both_keep_their_letters():
    content = run("web", "", LINK) + run("site", "", LINK.replace("rId1", "rId2"))
    source = unzipped(presentation(content))
    source["ppt/_rels/slide.xml.rels"] = links(("hyperlink", "a"), ("hyperlink", "b"))
    output = written(zipped(source), "pptx", str.upper)
    assert find(output, SLIDE, "//a:r[a:rPr/a:hlinkClick]/a:t/text()") == ["WEB", "SITE"]


def test_slides_notes_tables_and_charts_are_translated_and_named():
    made, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["North"]
    data.add_series("Sales", [1])
    slide = made.slides.add_slide(made.slide_layouts[5])
    slide.shapes.title.text = "Aims"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "Cell"
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Smile"
    made.save(file := io.BytesIO())
    output = written(file.getvalue(), "pptx", str.upper)

    title, table, frame = (slide := pptx.Presentation(io.BytesIO(output)).slides[0]).shapes
    assert (title.text, table.table.cell(0, 0).text) == ("AIMS", "CELL")
    assert (*frame.chart.plots[0].categories, frame.chart.series[0].name) == ("NORTH", "SALES")
    assert slide.notes_slide.notes_text_frame.text == "SMILE"
    places = {one.texts[0]: one.location for one in records(output, "pptx") if one.texts}
    assert (places["NORTH"], places["SMILE"]) == ("slide 1", "the notes of slide 1")
    assert {"a layout", "a master"}.isdisjoint(places.values())
    assert left(output, "pptx").keys() == {Untranslated.EMBEDDED, Untranslated.PROMPT}


def random_paragraph(chance):
    def content():
        text = "".join(chance.choices(["one ", "tw", "o", " ", "Three. ", "中文", "4", ", "], k=2))
        attributes = chance.choice(["", "", 'b="1"', 'sz="900"', 'baseline="30000"'])
        return chance.choice(
            [*[run(text, attributes)] * 5, run(" Go ", "", LINK), NUMBER, "<a:br/>"]
        )

    return f"<a:pPr/>{''.join(content() for _ in range(chance.randint(0, 8)))}<a:endParaRPr/>"


def letters(content, path):
    return Counter(re.sub(r"\s", "", "".join(find(content, SLIDE, f"{path}/text()")).upper()))


@pytest.mark.parametrize("seed", range(20))
def test_any_presentation_round_trips_and_keeps_its_structure(seed):
    chance = random.Random(seed)
    source = presentation(*(random_paragraph(chance) for _ in range(5)))
    assert written(source, "pptx") == source
    moved = assembled(source, "pptx", lambda text: shuffled(text, chance))
    linked = "//a:r[a:rPr/a:hlinkClick]/a:t"
    for path in ("//a:t", linked):
        assert letters(moved, path) == letters(source, path)
    for output in (moved, written(source, "pptx", lambda text: f"{HOSTILE}{text}{HOSTILE}")):
        assert letters(output, linked) >= letters(source, linked)
        for path in ("a:br", "a:fld", "*[1][self::a:pPr]", "*[last()][self::a:endParaRPr]"):
            assert len(find(output, SLIDE, f"//a:p/{path}")) == len(
                find(source, SLIDE, f"//a:p/{path}")
            )
