import json
from collections import Counter

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from sampan.infer import Translation
from sampan.infer.errors import SampanError
from sampan.infer.formats.record import FormatFlag, Untranslated
from tests.support.documents import shuffled
from tests.support.formats import HOSTILE
from tests.support.office import assembled, find, links, records, texts, unzipped, written, zipped
from tests.support.office import part as drawing_part
from tests.support.stubs import run
from tests.support.workbooks import Cell, Xml, load, part, table, values, workbook

RICH = Xml('<r><t xml:space="preserve">a very </t></r><r><rPr><b/></rPr><t>red</t></r>')
INLINE = Cell(' t="inlineStr"><is><t>inline</t></is>')
GOODS = [["name", "price"], ["pear", 2], ["plum", 3]]


def upper(content, **options):
    return written(content, "xlsx", str.upper, **options)


def counts(content, **options):
    found = records(content, "xlsx", **options)
    return sum((Counter(record.untranslated) for record in found), Counter())


def content_of(content, member, name):
    return find(content, f"xl/{member}.xml", f"//*[local-name()='{name}']")


def test_every_kind_of_string_is_translated_and_nothing_else():
    result = Cell(' t="str"><f>"a"&amp;"b"</f><v>ab</v>')
    source = workbook([["shared", INLINE, Cell(' t="str"><v>bare</v>'), RICH, 1.5, result, " "]])
    assert texts(source, "xlsx") == ["shared", "inline", "bare", "a very <1>red</1>"]
    expected = ["SHARED", "INLINE", "BARE", "A VERY RED", 1.5, '="a"&"b"', " "]
    assert values(upper(source)) == [expected]
    plain, bold = load(upper(source), rich_text=True).active["D1"].value
    assert (plain, bold.text, bold.font.b) == ("A VERY ", "RED", True)
    assert counts(source) == {Untranslated.FORMULA: 1, Untranslated.LABEL: 1}


def test_only_the_shared_strings_change():
    before, after = unzipped(source := workbook(GOODS)), unzipped(upper(source))
    assert [name for name in before if before[name] != after[name]] == ["xl/sharedStrings.xml"]
    assert b"pear" not in after["xl/sharedStrings.xml"]


def test_cells_that_share_a_string_can_differ():
    source = workbook([[RICH, RICH, RICH, "=LEN(A1)"], ["same", "same", "same"]])
    ways = iter([str.upper, str, str, str.upper, str.title])
    output = written(source, "xlsx", lambda text: next(ways)(text))
    assert values(output) == [
        ["a very red", "A VERY RED", "a very red", "=LEN(A1)"],
        ["same", "SAME", "Same", None],
    ]


def test_escapes_are_read_and_written_and_readings_go():
    reading = Xml('<t>東京</t><rPh sb="0" eb="2"><t>トウキョウ</t></rPh><phoneticPr fontId="0"/>')
    source = workbook([["one_x000D_\ntwo _xD83D__xDE00_ _x005F_x0041_", reading]])
    assert texts(source, "xlsx") == ["one\r\ntwo 😀 _x0041_", "東京"]
    output = written(source, "xlsx", "{}!".format)
    found = [text.text for text in content_of(output, "sharedStrings", "t")]
    assert found == ["one_x000D_\ntwo 😀 _x005F_x0041_!", "東京!"]
    assert content_of(output, "sharedStrings", "phoneticPr")


def test_rows_and_cells_need_no_references():
    members = unzipped(workbook([["kept", "free"], ["=LEN(A1)"]]))
    for reference in (b"1", b"2", b"A1", b"B1", b"A2"):
        members["xl/1.xml"] = members["xl/1.xml"].replace(b' r="%s"' % reference, b"")
    assert [one.location for one in records(zipped(members), "xlsx") if one.texts] == ["Data!B1"]


def test_a_translation_that_no_cell_holds_is_left_and_flagged():
    (record,) = [one for one in records(workbook([["short"]]), "xlsx") if one.texts]
    assert record.written([Translation("😀" * 16_384)]).flags == {0: FormatFlag.TOO_LONG}
    assert not record.written([Translation("a" * 32_767)]).flags


def kept(formula=None, **more):
    """The cells of A1:C3 that stay, given a formula in E1. Each cell's text is its own name."""
    rows = [[f"{column}{row}" for column in "abc"] for row in "123"]
    rows[0] += [None, formula]
    source = workbook({"Data": rows, "It's two": [["far"]], "表一": [["away"]]}, **more)
    every = {*(text for row in rows for text in row[:3]), "far", "away"}
    return " ".join(sorted(every - {*texts(source, "xlsx")}))


@pytest.mark.parametrize(
    ("formula", "cells"),
    [
        ('=IF(a1="x",$B$2,"C3")', "a1 b2"),
        ('=COUNTIF(B:B,"b*")+LEN(3:3)', "a3 b1 b2 b3 c3"),
        ("=SUM(A:C)+COUNTA(A1:A3,(B1))+ROW(C1)+LOG10(2)", ""),
        ('=SUM((A1:A2="x"))+SUMPRODUCT(LEN(B1))', "a1 a2 b1"),
        ('=IF(A1="",0,IF(A2<>"",1,A3))', "a3"),
        ('=SUMIF(A1:A2,B1,C:C)+SUMIFS(C:C,A3,"x")', "a1 a2 a3 b1"),
        ('=VLOOKUP("a,1",A1:C2,3,FALSE)', "a1 a2 c1 c2"),
        ("=VLOOKUP(1,A1:C1,1+1)", "a1 b1 c1"),
        ("=HLOOKUP(1,A1:A3,3)", "a1 a3"),
        ("=INDEX(A1:C2,MATCH(1,A3,0),2)", "a3 b1 b2"),
        ("=SUM(INDEX(A:C,2,0))", ""),
        ("=_xlfn.CONCAT(A1:INDEX(C1:C2,1))", "a1 a2 b1 b2 c1 c2"),
        ("=CONCAT(Data!A1:Data!A3)", "a1 a2 a3"),
        ("=CONCAT(OFFSET(A1,1,1,2))", "b1 b2 b3"),
        ("='it''s two'!A1&[1]Data!A1&'[1]It''s two'!B1&#REF!", "far"),
        ("=表一!A1", "away"),
        ("=CONCAT('Data:It''s two'!A1)", "a1 far"),
        ('=INDIRECT("B2")', "b2"),
        ('=MATCH("C2",INDIRECT(A1&"!C:C"),0)', "a1 c2"),
        (Cell('><f t="shared" ref="E1:F2" si="0">A1&amp;$C$1</f>'), "a1 a2 b1 b2 c1"),
    ],
)
def test_a_cell_stays_if_its_text_could_change_a_formulas_value(formula, cells):
    assert kept(formula) == cells


def test_defined_names_are_followed():
    names = """<definedName name="Keys">Data!$A$1</definedName>
        <definedName name="keys" localSheetId="0">Inner</definedName>
        <definedName name="Inner">Data!$B$2:$B$3</definedName>
        <definedName name="Left">Data!$C1</definedName>
        <definedName name="Loop">Loop</definedName>"""
    assert kept("=SUM(Keys)", names=names) == ""
    assert kept("=MATCH(1,KEYS)&Loop", names=names) == "b2 b3"
    assert kept("=Left", names=names) == "c1 c2 c3"


def test_a_computed_address_may_be_a_defined_name_or_a_table_but_no_print_area():
    names = """<definedName name="Fruit">Data!$C$3</definedName>
        <definedName name="_xlnm.Print_Area" localSheetId="0">Data!$A:$C</definedName>"""
    assert kept("=INDIRECT(A3)", names=names) == "a3 c3"
    parts = {"table": table("A1:A2", "a1")}
    assert kept('=INDIRECT("Goods["&C3&"]")', parts=parts) == "a1 a2 c3"


def validation(cells, formula, kind="list"):
    rule = f'<dataValidation type="{kind}" sqref="{cells}"><formula1>{formula}</formula1>'
    return f"<dataValidations>{rule}</dataValidation></dataValidations>"


def conditional(cells, attributes, formula):
    rule = f"<cfRule {attributes}><formula>{formula}</formula></cfRule>"
    return f'<conditionalFormatting sqref="{cells}">{rule}</conditionalFormatting>'


@pytest.mark.parametrize(
    ("after", "cells"),
    [
        (validation("A2 B3", '"a2,b3"'), "a2 b3"),
        (validation("A2", "$C$1:$C$2"), "a2 c1 c2"),
        (validation("A2", "9", "textLength"), ""),
        (
            '<extLst><ext xmlns="x14"><dataValidation type="list"><formula1><f>表一!$A$1</f>'
            "</formula1><sqref>B2</sqref></dataValidation></ext></extLst>",
            "away b2",
        ),
        (conditional("A2:C3", 'type="expression"', '$B2="x"'), "b2 b3"),
        (conditional("A1:A2", 'type="cellIs" operator="equal"', "$C$3"), "a1 a2 c3"),
        (conditional("A1:A2", 'type="cellIs" operator="lessThan"', "5"), ""),
        (conditional("A1:A2", 'type="containsBlanks"', "LEN(TRIM(A1))=0"), ""),
        ('<autoFilter ref="A1:C3"/>', ""),
        (
            '<autoFilter ref="B1:C3"><filterColumn colId="1"><filters><filter val="c2"/></filters>'
            "</filterColumn></autoFilter>",
            "c2 c3",
        ),
    ],
)
def test_lists_rules_and_filters_still_match(after, cells):
    assert kept(after=after) == cells


def test_a_pivot_table_keeps_its_fields_and_its_own_cells():
    fields = '<cacheField/><cacheField><sharedItems><s v="b2"/></sharedItems></cacheField>'
    source = '<cacheSource><worksheetSource ref="A1:B3" sheet="Data"/></cacheSource>'
    cache = part("pivotCacheDefinition", f"{source}<cacheFields>{fields}</cacheFields>")
    pivot = part("pivotTableDefinition", '<location ref="C3"/>')
    found = kept(parts={"pivotTable": pivot}, book_parts={"pivotCacheDefinition": cache})
    assert found == "a1 b1 b2 b3 c3"


@pytest.mark.parametrize(
    ("formula", "cells"),
    [
        ("=ROWS(Goods)", ""),
        ("=SUM(goods[B1])", "b1"),
        ("=LEN(Goods[[#This Row],[a1]])", "a1 a2 a3"),
        ("=SUM(Goods[[a1]:[c1]])", "a1 c1"),
        ("=LEN([@c1])", "c1 c2 c3"),
        ("=MATCH(1,Goods[#Headers])", "a1 b1 c1"),
        ("=VLOOKUP(1,Goods[],3)", "a2 a3 c2 c3"),
    ],
)
def test_a_header_that_a_formula_names_stays(formula, cells):
    assert kept(formula, parts={"table": table("A1:C3", "a1", "b1", "c1")}) == cells


def test_headers_stay_where_a_query_may_name_them():
    parts = {"table": table("A1:C3", "a1", "b1", "c1")}
    assert kept(parts=parts, book_parts={"connections": "<a/>"}) == "a1 b1 c1"


def test_a_tables_definition_follows_its_headers_which_stay_distinct():
    totals = {"attributes": 'totalsRowCount="1"', "last": 'totalsRowLabel="total"'}
    rows = [["cost", "price", "two\nlines"], [1, 2, 3, "=CONCAT(Goods)"], [None, None, "total"]]
    source = workbook(
        rows, parts={"table": table("A1:C3", "cost", "price", "two_x000a_lines", **totals)}
    )
    output = written(source, "xlsx", lambda text: {"cost": "Price"}.get(text, text.upper()))
    columns = load(output).active.tables["Goods"].tableColumns
    assert [unescape(column.name) for column in columns] == values(output)[0][:3]
    assert values(output)[0] == ["Price 2", "PRICE", "TWO\nLINES", None]
    assert columns[2].totalsRowLabel == values(output)[2][2] == "TOTAL"


def test_the_results_of_an_array_formula_stay():
    first = Cell(' t="str"><f t="array" ref="A1:B1">{"one","two"}</f><v>one</v>')
    source = workbook([[first, Cell(' t="str"><v>two</v>'), '=IF(1,"three")']])
    assert (texts(source, "xlsx"), counts(source)[Untranslated.FORMULA]) == ([], 3)


def test_notes_and_threads_are_translated_but_not_their_names():
    signed = "<r><rPr><b/></rPr><t>Ann:</t></r><r><t>\ncheck this</t></r>"
    notes = f'<comment ref="A1" authorId="0"><text>{signed}</text></comment>'
    mention = '<mentions><mention startIndex="7" length="4"/></mentions>'
    thread = f'<threadedComment ref="B2"><text>😀 ask @Ann now</text>{mention}</threadedComment>'
    parts = {
        "comments": part(
            "comments", f"<authors><author>Ann</author></authors><commentList>{notes}</commentList>"
        ),
        "threadedComment": part("ThreadedComments", thread),
    }
    after = '<dataValidations><dataValidation sqref="A1" prompt="a name"/></dataValidations>'
    source = workbook([[1]], after=after, parts=parts)
    assert [one.location for one in records(source, "xlsx") if one.texts] == [
        "a comment on Data!A1",
        "a comment on Data!B2",
        "the validation of Data!A1",
    ]
    output = written(source, "xlsx", lambda text: text.upper().replace("ASK", "QUESTION"))
    assert load(output).active["A1"].comment.text == "Ann:\nCHECK THIS"
    assert content_of(output, "threadedComment", "text")[0].text == "😀 QUESTION @Ann NOW"
    assert content_of(output, "threadedComment", "mention")[0].get("startIndex") == "12"
    assert content_of(output, "1", "dataValidation")[0].get("prompt") == "A NAME"


def test_text_boxes_are_translated_and_what_stays_is_counted():
    paragraph = drawing_part("a:root", "<a:p><a:r><a:t>words</a:t></a:r></a:p>")
    after = "<oddHeader>&amp;CDraft</oddHeader><oddFooter>&amp;P</oddFooter>"
    after = f"<headerFooter>{after}</headerFooter>"
    members = unzipped(workbook([["key", "=A1"]], after=after, parts={"drawing": paragraph}))
    members |= {"xl/_rels/drawing.xml.rels": links(("chart", "c.xml")), "xl/c.xml": paragraph}
    output = upper(source := zipped(members))
    assert content_of(output, "drawing", "t")[0].text == "WORDS"
    assert unzipped(output)["xl/c.xml"] == paragraph.encode()
    assert counts(source) == {Untranslated.RELIED_ON: 1, Untranslated.LABEL: 3}


def test_a_column_is_added_after_the_last_so_that_no_formula_changes():
    result = Cell(' t="str"><f>A4</f><v>pear</v>')
    rows = [
        ["Name"],
        [],
        [" Name", "price"],
        ["pear", "=LEN(A4)"],
        [RICH, 1, Cell(">")],
        [result],
        [7],
        [Xml("<r><t>1</t></r><r><rPr><b/></rPr><t>2</t></r>")],
    ]
    source = workbook({"Data": rows, "Legend": [["column", "meaning"], ["name", "of a fruit"]]})
    output = upper(source, columns=["name"])
    assert values(output)[2:] == [
        [" Name", "price", "Name_de"],
        ["pear", "=LEN(A4)", "PEAR"],
        ["a very red", 1, "A VERY RED"],
        ["=A4", None, "PEAR"],
        [7, None, None],
        ["12", None, "12"],
    ]
    assert unzipped(output)["xl/2.xml"] == unzipped(source)["xl/2.xml"]
    assert counts(source, columns=["name"], language="de") == {Untranslated.NO_COLUMN: 1}


def test_new_columns_are_visible_and_sort_with_their_rows():
    widths = '<col min="1" max="1" width="30"/><col min="3" max="16384" hidden="1"/>'
    parts = {"table": table("A1:B3", "name", "price", content='<autoFilter ref="A1:B3"/>')}
    source = workbook(GOODS, before=f'<dimension ref="A1:B3"/><cols>{widths}</cols>', parts=parts)
    output = upper(source, columns=["price", "name"])
    sheet = load(output).active
    goods = sheet.tables["Goods"]
    assert goods.column_names == values(output)[0] == ["name", "price", "name_de", "price_de"]
    assert goods.ref == goods.autoFilter.ref == content_of(output, "1", "dimension")[0].get("ref")
    assert (goods.ref, sheet.column_dimensions["C"].width) == ("A1:D3", 30)
    assert [name for name, column in sheet.column_dimensions.items() if column.hidden] == ["E"]


def test_replace_changes_only_the_column_and_only_where_that_is_safe():
    rows = [["name", "other"], ["pear", "pear"], ["plum", "=LEN(A3)"]]
    output = upper(workbook(rows), columns=["name"], replace=True)
    assert values(output) == [["name", "other"], ["PEAR", "pear"], ["plum", "=LEN(A3)"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["Fruit"], ["title", "price"]], "no column 'name'. It has: title, price."),
        ([["name", "name"]], "in its sheet 'Data', has several columns named 'name'"),
        ([["name", "name_de"]], "already has a column 'name_de'"),
        ([["name"], [Cell(' t="s"><v>9</v>')]], "is damaged"),
        ([["name"], [Cell(' t="s"><v>x</v>')]], "is damaged"),
    ],
)
def test_a_wrong_column_or_a_damaged_sheet_is_refused(rows, message):
    with pytest.raises(SampanError, match=message):
        upper(workbook(rows), columns=["name"])


def test_a_job_translates_what_openpyxl_saved_and_reports_the_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Prices"
    book.active.append(["one\ntwo", "long"])
    book.save(source := tmp_path / "a.xlsx")
    report = tmp_path / "report.jsonl"
    run(
        source,
        tmp_path / "b.xlsx",
        lambda text: "" if "long" in text else text.upper(),
        report=report,
    )
    assert values((tmp_path / "b.xlsx").read_bytes()) == [["ONE\nTWO", "long"]]
    assert json.loads(report.read_text())["location"] == "Prices!B1"


def test_an_update_keeps_a_correction_that_another_program_saved(tmp_path):
    (source := tmp_path / "a.xlsx").write_bytes(workbook([["pear", RICH], ["plum", "pear"]]))
    run(source, output := tmp_path / "b.xlsx")
    corrected = load(output.read_bytes(), rich_text=True)
    corrected.active["B2"] = "Birne"
    corrected.save(output)
    source.write_bytes(workbook([["new", 1], ["pear", RICH], ["plum", "pear"]]))
    run(source, output)
    assert values(output.read_bytes()) == [["NEW", 1], ["PEAR", "A VERY RED"], ["PLUM", "Birne"]]


_WORDS = st.sampled_from(["pear", " two words ", "a<b&c", "one\ntwo", "梨", "+1", "_x005F_x0041_"])
_CELLS = _WORDS | st.sampled_from([None, 1, RICH, INLINE, "=SUM(A:B)", "=LEN(A2)", "=B3&C1"])
_ROWS = st.lists(st.lists(_CELLS, min_size=3, max_size=3), min_size=3, max_size=5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(_ROWS, st.text(HOSTILE + "=@\r\x00\ufffe_x0D", max_size=9), st.randoms(), st.booleans())
def test_any_translator_keeps_the_structure(rows, noise, chance, has_table):
    rows = [["name", "kind", "note"], *rows]
    parts = {"table": table(f"A1:C{len(rows)}", *rows[0])} if has_table else {}
    source = workbook(rows, parts=parts)
    assert written(source, "xlsx") == source
    hostile = written(source, "xlsx", lambda text: f"=a{noise}{text}")
    for output in (hostile, assembled(source, "xlsx", lambda text: shuffled(text, chance))):
        locations = [[one.location for one in records(own, "xlsx")] for own in (source, output)]
        assert locations[0] == locations[1]
        translated = {one.location for one in records(source, "xlsx") if one.texts}
        sheet = load(output).active
        for old in (cell for row in load(source).active for cell in row):
            new = sheet[old.coordinate]
            assert new.data_type == old.data_type
            assert new.value == old.value or f"Data!{old.coordinate}" in translated
        for goods in sheet.tables.values():
            headers = [text.casefold() for text in texts(output, "xlsx")[:2]]
            assert [unescape(name).casefold() for name in goods.column_names[:2]] == headers
