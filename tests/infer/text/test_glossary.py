import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag, SampanError
from sampan.infer.formats import glossary as glossary_file
from sampan.infer.formats.glossary import read_glossary
from sampan.infer.glossary import Glossary
from sampan.infer.text.checks.terms import missing_terms
from sampan.infer.text.marked import Kind, Marked
from sampan.infer.text.spans.finder import Findings
from tests.support.stubs import run, stub, translate

TERMS = {"ferry": "Fähre", "Blue Bay": "", "Bay Road East": "Oststraße", "C++": "", "港口": "port"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ferry's Ferry, FERRY", ["ferry", "Ferry", "FERRY"]),
        ("ferryman, blue bay, https://example.org/ferry {ferry}", []),
        ("Blue Bay Road East", ["Bay Road East"]),
        ("Blue\u00a0Bay and C++.", ["Blue\u00a0Bay", "C++"]),
        ("去港口坐ferry吧", ["港口", "ferry"]),
    ],
)
def test_the_longest_whole_match_outside_protected_text_wins(text, expected):
    spans = Findings(Marked.of(text), "en", glossary=Glossary(TERMS)).marked.spans
    assert [span.text for span in spans if span.kind is Kind.TERM] == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Blue **Bay**", "**Blue Bay**"),
        ("<b>Bay</b> Road East", "<b>Oststraße</b>"),
        ("fer<i>ry</i>", "<i>Fähre</i>"),
        ("fer\u00adry", "Fähre"),
    ],
)
def test_a_term_that_markup_cuts_is_found(line, expected):
    assert translate(line, lambda _: "no", glossary=TERMS).text == expected


@pytest.mark.parametrize(
    ("model", "expected", "flags"),
    [
        ({"Take the ferry.": "Nimm die Fähre."}, "Nimm die Fähre.", ()),
        ({"Take the ferry.": "Nimm das Boot."}, "Nimm das Fähre.", ()),
        ({"Take the X1.": "Nimm die X1."}, "Nimm die Fähre.", ()),
        ({"Take the Fähre.": "Nimm eine Fähre."}, "Nimm eine Fähre.", ()),
        ({"Take the": "Nimm die."}, "Nimm die Fähre.", (Flag.PROTECTED,)),
        (  # replacing the compound would lose half of it
            {"Take the ferry.": "Per Schiffsweg.", "Take the X1.": "Per X1."},
            "Per Fähre.",
            (),
        ),
    ],
)
def test_each_way_to_a_term(model, expected, flags):
    result = translate(
        "Take the ferry.",
        lambda text: model.get(text, "Ja." if "Take" in text else "Boot"),
        lexicon={
            "Nimm": "take",
            "Per": "take",
            "Ja": "take the",
            "Boot": "ferry",
            "Schiffsweg": "the ferry",
        }
        | dict.fromkeys(["die", "das", "eine"], "the"),
        glossary=TERMS,
    )
    assert (result.text, set(result.flags) - {Flag.OMITTED}) == (expected, set(flags))


def test_a_term_may_have_an_ending_but_is_not_found_in_another_word():
    assert not missing_terms("Mexikos Hai", ["Mexiko", "Hai"])
    assert list(missing_terms("Haiti, Neumexiko", ["Mexiko", "Hai"])) == ["Mexiko", "Hai"]


def test_a_term_replaces_no_protected_text():
    assert translate("ferry%s ferry<1/>", glossary=TERMS).text == "Fähre%s Fähre<1/>"


def test_a_term_leaves_none_of_its_marks_behind():
    glossary = {".NET": "NETz", "Visual C++": "Visual Cpp"}
    assert translate("Use .NET, Visual C++", glossary=glossary).text == "Use NETz, Visual Cpp"


def test_a_term_is_never_split_and_needs_no_sentence():
    glossary = {"Go! Team": "Los! Team", "AT&T": "", "ferry": "渡轮"}
    assert translate("Go! Team", glossary=glossary)[:3:2] == ("Los! Team", ())
    assert translate("AT&amp;T", lambda _: "no", glossary=glossary).text == "AT&amp;T"
    model = {
        "Take the X1 now.": "现在坐 X1 吧。",
    }
    result = translate(
        "Take the ferry now.",
        lambda text: model.get(text, "走" if " " in text else "船"),
        target="zh",
        glossary=glossary,
    )
    assert result.text == "现在坐渡轮吧。"


@given(
    st.lists(
        st.sampled_from([*TERMS, "go", "now.", '"So', 'yes!"', "<1>a</1>", "%s"]), max_size=12
    ),
    st.sampled_from([str, str.upper, lambda _: "no", lambda text: re.sub(r"X\d", "", text)]),
)
def test_every_match_is_in_the_output_whatever_the_model_writes(words, model):
    text = translate(" ".join(words), model, glossary=TERMS).text
    for term, translation in TERMS.items():
        assert text.count(translation or term) >= words.count(term)


def test_the_glossary_of_a_call_replaces_that_of_the_translator():
    with stub(glossary={"ferry": "Fähre"}) as translator:
        assert translator.translate(["ferry"], glossary={"ferry": "Boot"})[0].text == "Boot"
        assert translator.translate(["ferry"])[0].text == "Fähre"


@pytest.mark.parametrize(
    "glossary", [{"a b": "x", "a  b": "y"}, {"": "x"}, {"a": 1.5}, {"a" * 201: ""}, "terms.csv"]
)
def test_a_faulty_mapping_is_refused(glossary):
    with pytest.raises(SampanError, match="glossary"):
        translate("a", glossary=glossary)


@pytest.mark.parametrize("header", ["de,en", "German,English", "en,fr", "中文,translation"])
def test_a_header_of_another_direction_is_refused(tmp_path, header):
    (path := tmp_path / "terms.csv").write_text(f"{header}\nFähre,ferry\n")
    with pytest.raises(SampanError, match="this is en to de"):
        translate("The ferry.", glossary=read_glossary(path))


def test_two_names_of_one_language_are_an_entry_and_no_header(tmp_path):
    (path := tmp_path / "terms.csv").write_text("English,Englisch\nferry,Fähre\n")
    assert read_glossary(path) == {"English": "Englisch", "ferry": "Fähre"}


@pytest.mark.parametrize("first", ["target,Ziel", "translation,Übersetzung", "source,Quelle"])
def test_two_names_of_one_column_are_an_entry_and_no_header(tmp_path, first):
    (path := tmp_path / "terms.csv").write_text(f"{first}\nferry,Fähre\n")
    assert read_glossary(path) == dict([first.split(","), ("ferry", "Fähre")])


def test_raw_refuses_a_glossary():
    with pytest.raises(SampanError, match="raw=True"):
        translate("a", glossary=TERMS, raw=True)


@pytest.mark.parametrize(
    "data",
    [
        'ferry,Fähre\n"Bay, Inc.",\n'.encode(),
        'Terms\n# Checked, mostly\nferry,Fähre\n"Bay, Inc."'.encode(),
        'ferry , Fähre\n\n"Bay, Inc."\nferry,Fähre'.encode(),
        "Term;Translation\r\nferry;Fähre\r\nBay, Inc.;\r\n;\r\n".encode("utf-8-sig"),
        "en\tde\nferry\tFähre\nBay, Inc.\t\n".encode("utf-16"),
        "| term | translation |\n|---|---|\n| ferry | Fähre |\n| Bay, Inc. | |\n".encode(),
        "sep=;\nOur terms\n\nNote;Target;Source\nboat;Fähre;ferry\n;;Bay, Inc.\n".encode(),
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, data):
    (path := tmp_path / "terms.csv").write_bytes(data)
    assert read_glossary(path) == {"ferry": "Fähre", "Bay, Inc.": ""}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\nc,d\n\na,e\n", "lines 1 and 4: 'a' is both 'b' and 'e'"),
        (b"a,b\n,d\n", "line 2: the translation 'd' has no term"),
        (b"a,b\nBay, Inc.,d\n", "line 2: more than 2 cells"),
        (b'a,b\n"c,d\n', "line 2: cannot be read"),
        (b"a,F\xe4hre\n", "line 1: not valid UTF-8"),
        (b"en,de,fr\na,b,c\n", "several languages"),
        ("港口，port\n渡轮，ferry\n".encode(), "line 1: '，' does not divide"),
        (b"\nferry = Boot\nport = Hafen\n", "line 2: '=' does not divide"),
        (b"term,translation\n", "no terms"),
        (b"a,b\n" * 6, "more than 5 lines"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(glossary_file, "MAX_LINES", 5)
    (path := tmp_path / "terms.csv").write_bytes(data)
    with pytest.raises(SampanError, match=message):
        read_glossary(path)


@pytest.mark.parametrize("other", [None, {"ferry": "Boot"}])
def test_a_job_goes_on_only_with_its_glossary_and_stores_no_term(tmp_path, other):
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes(b"ferry\n" * 5000 + b"\xff\n")
    with pytest.raises(SampanError, match="not valid"):
        run(source, output, options={"glossary": {"ferry": "Fähre", "secret": "geheim"}})
    assert not any(b"geheim" in path.read_bytes() for path in tmp_path.iterdir())
    source.write_bytes(b"ferry\n" * 5001)
    with pytest.raises(SampanError, match="glossary has changed"):
        run(source, output, options={"glossary": other})
    run(source, output, options={"glossary": {"secret": "geheim", "ferry": "Fähre"}})
    assert output.read_text() == "Fähre\n" * 5001
