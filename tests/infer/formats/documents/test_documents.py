"""What Markdown, HTML and catalogues share: limits, broken input, the report and resuming."""

import codecs
import gzip
import json
import subprocess
import sys

import pytest

from sampan.infer import window
from sampan.infer.errors import SampanError
from sampan.infer.formats.documents.document import MAX_CHARACTERS, MAX_DEPTH
from tests.support.jobs import Model
from tests.support.markup import records, rewritten
from tests.support.stubs import run

# A format's extension, and a text in it. A page is all on one line.
BLOCKS = {"md": "- {}\n\n", "html": "<p>{}</p>", "po": 'msgid "{}"\nmsgstr ""\n\n'}
FORMATS = {"md": "markdown", "html": "html", "po": "po"}
each_format = pytest.mark.parametrize("extension", BLOCKS)


def document(extension, count):
    return "".join(BLOCKS[extension].format(f"the item {number}") for number in range(count))


@each_format
def test_a_resumed_job_ends_with_the_same_output_and_report(extension, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 4)
    source = tmp_path / f"a.{extension}.gz"
    source.write_bytes(gzip.compress(document(extension, 100).encode()))
    run(source, tmp_path / "whole.gz", Model(), report=tmp_path / "whole.jsonl")
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "out.gz", Model(stop_at="the item 90"))
    run(source, tmp_path / "out.gz", model := Model(), report=tmp_path / "out.jsonl")

    assert "the item 0" not in model.seen
    assert (tmp_path / "out.gz").read_bytes() == (tmp_path / "whole.gz").read_bytes()
    assert b"THE ITEM 99" in gzip.decompress((tmp_path / "out.gz").read_bytes())
    resumed, whole = (
        [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        for name in ("out.jsonl", "whole.jsonl")
    )
    assert resumed == whole
    line = 1 + 17 * BLOCKS[extension].count("\n")
    assert {"line": line, "source": "the item 17", "translation": "THE ITEM 1"}.items() < next(
        entry for entry in whole if entry["source"].endswith(" 17")
    ).items()


@each_format
def test_invalid_bytes_name_their_line_or_spoil_only_their_block(extension):
    block = BLOCKS[extension] + "\n"
    data = "".join(map(block.format, ["one", "caf\xe9", "three"])).encode("latin-1")
    with pytest.raises(SampanError, match=f"line {block.count(chr(10)) + 1}: not valid utf-8"):
        records(data, FORMATS[extension])
    written = rewritten(data, FORMATS[extension], keep_broken=True)
    assert all(part in written for part in (b"ONE", b"caf\xe9", b"THREE"))
    assert "CAFÉ".encode() in rewritten(data, FORMATS[extension], encoding="latin-1")


@each_format
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_stay_and_change_nothing_else(extension, line_end):
    source = {"md": "---\ntitle: a\nb: c\n---\n", "po": "# note\n"}.get(extension, "\n")
    source += document(extension, 3)
    expected = rewritten(source, FORMATS[extension]).replace("\n", line_end)
    assert rewritten(source.replace("\n", line_end), FORMATS[extension]) == expected


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_a_byte_order_mark_stays_and_no_line_end_is_added(name):
    assert rewritten(codecs.BOM_UTF8 + b"text", name) == codecs.BOM_UTF8 + b"TEXT"
    assert rewritten(b"", name) == b""


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("po", "#\n" * (MAX_CHARACTERS // 2 + 1), "a document of over 10,000,000 characters"),
        ("markdown", "|a|b|\n" * 200_000, "over 500,000 signs of markup"),
        ("html", "<p>a" * 500_001, "over 500,000 signs of markup"),
        ("markdown", "text\n\n" + ">" * (MAX_DEPTH + 1), "line 3: elements nest more than"),
        ("markdown", "text\n\n" + "<div>" * MAX_DEPTH * 2, "line 3: elements nest more than"),
        (
            "markdown",
            "---\na: " + "[" * 60 + "]" * 60 + "\n---\n",
            "front matter that nests more than",
        ),
        ("html", "\n" + "<div>" * MAX_DEPTH * 2, "line 2: elements nest more than"),
        ("html", "\n<p>" + "word " * 300_000, "line 2: a block of over 1,000,000"),
        ("html", f'\n<img alt="{"word " * 300_000}">', "line 2: a block of over 1,000,000"),
        ("po", f'\nmsgid "{"word " * 300_000}"\nmsgstr ""', "line 2: a block of over 1,000,000"),
    ],
    ids=lambda value: value[:10],
)
def test_a_document_past_a_limit_is_refused(name, source, message):
    with pytest.raises(SampanError, match=message):
        records(source, name)


def test_unclosed_items_are_not_nested():
    assert len(records("<li><b>a" * (MAX_DEPTH + 1), "html")) > MAX_DEPTH


def test_a_broken_document_stops_only_itself_and_before_any_work(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.po").write_text(document("po", 3) + 'msgid "open\n')
    (folder / "b.md").write_text("text\n")
    with pytest.raises(SampanError, match=r"a\.po, line 10: an entry is not valid"):
        run(folder, tmp_path / "out", model := Model())
    assert model.seen == ["text"]
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["b.md"]


@each_format
@pytest.mark.parametrize(
    ("option", "name"), [({"n_best": 2}, "the n_best"), ({"raw": True}, "the raw")]
)
def test_options_that_do_not_apply_are_refused(extension, option, name):
    with pytest.raises(SampanError, match=f"Leave out {name}"):
        records(document(extension, 1), FORMATS[extension], **option)


def test_no_parser_is_imported_until_its_format_is_used():
    script = (
        "import sys, sampan.infer.jobs.job; "
        "assert not {'babel', 'pyromark', 'turbohtml', 'yaml'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_a_document_that_was_read_as_text_is_translated_again(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.md").write_text("go\non")
    run(folder, tmp_path / "out", format="text", wrapped="no")
    run(folder, tmp_path / "out")
    assert (tmp_path / "out" / "a.md").read_text() == "GO ON"
