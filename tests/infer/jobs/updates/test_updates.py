"""What an update keeps of a reviewer's work, and when it keeps a copy instead."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import textwrap
from itertools import chain
from pathlib import Path

import pytest

from sampan.cli.summary import print_summary
from sampan.infer import SampanError, window
from sampan.infer.jobs.job import Job
from sampan.infer.jobs.summary import Doubt
from tests.support.jobs import Model
from tests.support.office import book_of, document, texts, unzipped, zipped
from tests.support.stubs import run

PARAGRAPHS = [
    "the cat sat on the mat. it was very tired.",
    "some dogs bark at night. nobody sleeps then.",
    "many birds sing at dawn. we hear them all.",
    "fish swim in cold water. they never rest.",
    "horses run over green hills. their manes fly.",
    "bees make honey from flowers. bears steal that.",
    "owls hunt small mice. no wing makes sound.",
    "goats climb steep rocks. few ever fall.",
]


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


class Page:
    """A source in a folder, and its output."""

    def __init__(self, root, name, content, **settings):
        self.source, self.output = root / "in" / name, root / "out" / name
        self.source.parent.mkdir(exist_ok=True)
        self.source.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.settings = settings
        self.run()

    def run(self, model=None, **settings):
        """Run the job, and return what the model was given."""
        model = model or Model()
        folders = self.source.parent, self.output.parent
        self.summary = run(*folders, model, **self.settings | settings)
        self.updates = self.summary.updates
        return sorted(model.seen)

    def change(self, old, new):
        edit(self.source, old, new)

    def correct(self, old, new):
        edit(self.output, old, new)

    @property
    def text(self):
        return self.output.read_bytes().decode()

    @property
    def copies(self):
        return [
            path.read_bytes().decode() for path in sorted(self.output.parent.glob("*.earlier-*"))
        ]


def edit(path, old, new):
    content = path.read_bytes()
    if content.startswith(b"PK"):
        members = unzipped(content)
        assert any(old.encode() in data for data in members.values())
        content = zipped(
            {name: data.replace(old.encode(), new.encode(), 1) for name, data in members.items()}
        )
    else:
        assert old.encode() in content
        content = content.replace(old.encode(), new.encode(), 1)
    path.write_bytes(content)


@pytest.fixture
def page(tmp_path):
    return Page(tmp_path, "a.md", "\n\n".join(PARAGRAPHS) + "\n")


def reviewed(blocks, place, chance, serial):
    """Some blocks, after a reviewer has changed the one at this place, and perhaps the next."""
    first, second = blocks[place : place + 2]
    return chance.choice(
        [
            [first.replace(" ", " **well** ", 1), second],
            [f"Quite other words{serial} [here](b.md).", second],
            [first, f"A note{serial} by a translator.", second],
            [second],
            [*first.replace(". ", ".|", 1).split("|"), second],
            [f"{first} {second}"],
            [first.replace(" ", " x ", 1), f"A note{serial} by a translator.", second[:-1]],
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAMPAN_SEEDS", "6"))))
@pytest.mark.parametrize(("name", "form"), [("a.md", "{}\n\n"), ("a.html", "<p>{}</p>\r\n")])
def test_blocks_may_be_added_deleted_split_and_joined(tmp_path, name, form, seed):
    def file(blocks):
        return "".join(map(form.format, blocks))

    chance = random.Random(seed)
    sources = [[text] for text in PARAGRAPHS]  # what has become of each paragraph
    outputs = [[text.upper()] for text in PARAGRAPHS]
    page = Page(tmp_path, name, file(PARAGRAPHS))
    for serial, place in enumerate(chance.sample([0, 3, 6], 3)):
        outputs[place : place + 2] = (
            reviewed([*chain(*outputs[place : place + 2])], 0, chance, serial),
            [],
        )
        page.output.write_bytes(file([*chain(*outputs)]).encode())
        changed = chance.choice([2, 5])  # next to the reviewer's work, but no part of it
        sources[changed] = [
            f"new words{'s' * serial} come{'s' * n}." for n in range(chance.randint(1, 2))
        ]
        outputs[changed] = list(map(str.upper, sources[changed]))
        page.source.write_bytes(file([*chain(*sources)]).encode())
        assert page.run() == sorted(sources[changed])
        assert (page.text, page.copies) == (file([*chain(*outputs)]), [])


@pytest.mark.parametrize(
    "review",
    [
        ("AT NIGHT.", "BY NIGHT."),
        ("NIGHT. NOBODY", "NIGHT.\n\nNOBODY"),
        ("THEN.\n\nMANY", "THEN. MANY"),
        (f"{PARAGRAPHS[1].upper()}\n\n", ""),
    ],
    ids=["corrected", "split", "joined", "deleted"],
)
def test_a_reviewed_block_whose_source_changes_is_translated_anew_and_copied(page, review):
    page.correct(*review)
    before = page.text
    page.change("dogs", "hounds")
    page.run()
    assert page.text == page.source.read_text().upper()
    assert (page.copies, page.updates.blocks.superseded) == ([before], 1)


def test_blocks_that_a_reviewer_has_sorted_follow_their_own_sources(tmp_path):
    items = ["- [fig](a)\n", "- nut\n", "- pear\n", "- plum\n"]
    page = Page(tmp_path, "a.md", "".join(items))
    page.correct("NUT", "Nuss")
    page.change("plum", "lime")
    page.run()
    page.output.write_text(before := "- LIME\n- PEAR\n- Nuss\n- [FIG](a)\n")
    page.change("(a)", "(b)")
    page.change("pear", "date")
    assert page.run() == ["date"]
    assert (page.text, page.copies) == ("- [FIG](b)\n- Nuss\n- DATE\n- LIME\n", [before])


def test_a_place_says_nothing_among_blocks_that_are_sorted(tmp_path):
    source = {"list": ["fig", "nut", "pear", "plum", "lime"], "end": "yes"}
    page = Page(tmp_path, "a.json", json.dumps(source), columns=["**"], replace=True)
    page.output.write_text('{"list": ["LIME", "Pflaume", "PEAR", "Nuss", "FIG"], "end": "YES"}')
    page.change("yes", "no")
    assert (page.run(), len(page.copies)) == (["no", "nut", "plum"], 1)
    assert json.loads(page.text)["list"] == ["FIG", "NUT", "PEAR", "PLUM", "LIME"]


def test_a_copy_is_never_overwritten(page):
    for old, new in [("cat", "lion"), ("dogs", "wolves")]:
        page.correct(old.upper(), f"my {old}")
        page.change(old, new)
        page.run()
    assert ["my cat" in copy for copy in page.copies] == [True, False]
    assert "my dogs" in page.copies[1]


def test_a_correction_is_known_as_one_in_later_rounds(page):
    page.correct("CAT", "Kater")
    page.change("dogs", "hounds")
    page.run()
    page.change("cat", "lion")
    page.run()
    assert ["Kater" in copy for copy in page.copies] == [True]


def test_links_code_and_layout_come_through_a_corrected_block(tmp_path):
    page = Page(tmp_path, "a.md", "see [this](a) or [that](b), and `x`.\n\n```\none\n```\n\nend\n")
    page.output.write_text("Siehe [das](b) oder [dies](a), und `x`.\n\n```\none\n```\n\nEnde\n")
    page.source.write_text("> see [this](c) or [that](b), and `y`.\n\n```\ntwo\n```\n\n- end\n")
    assert page.run() == []
    assert page.text == "> Siehe [das](b) oder [dies](c), und `y`.\n\n```\ntwo\n```\n\n- Ende\n"
    assert page.copies == []


def test_a_reviewers_link_and_code_stay_until_their_source_changes(tmp_path):
    page = Page(tmp_path, "a.md", "see [this](en/a)\n\n```\n# one\nx = 1\n```\n\nend\n")
    page.correct("en/a", "de/a")
    page.correct("x = 1", "x == 1")
    page.change("end", "the end")
    page.run()
    expected = "SEE [THIS](de/a)\n\n```\n# one\nx == 1\n```\n\nTHE END\n"
    assert (page.text, page.copies) == (expected, [])
    page.change("one", "two")
    page.run()
    assert (page.text, page.copies) == (expected.replace("one\nx ==", "two\nx ="), [expected])


def test_an_address_that_a_formatter_moved_is_not_lost_with_its_new_place(tmp_path):
    page = Page(tmp_path, "a.md", "see [this][A]\n\n[A]: b.md\n\nend\n")
    page.output.write_text("SEE [THIS][A]\n\nEND\n\n[a]: b.md\n")
    page.change("end\n", "end\n\n```\ncode\n```\n")
    page.run()
    assert page.text == "SEE [THIS][A]\n\n[A]: b.md\n\nEND\n\n```\ncode\n```\n"


@pytest.mark.parametrize(("old", "new"), [("## ", "### "), ("- A FIG", "  - A FIG")])
def test_a_reviewers_change_to_the_outline_is_kept_in_a_copy(tmp_path, old, new):
    page = Page(tmp_path, "a.md", "## fruit\n\n- a pear\n- a fig\n\nthe end\n")
    page.correct(old, new)
    edited = page.text
    page.change("the end", "the rest")
    page.run()
    assert [path.read_text() for path in page.updates.copies] == [edited]


def test_a_formatters_changes_are_no_corrections(tmp_path):
    source = (
        f"title\n=====\n\n* a *red* pear\n* a fig\n\n> {PARAGRAPHS[0]}\n\n|x|y|\n|-|-|\n|one|two|\n"
    )
    page = Page(tmp_path, "a.md", source)
    page.correct(
        "THE CAT SAT ON THE MAT. IT", "\n> ".join(textwrap.wrap("THE CAT SAT ON THE MAT. IT", 9))
    )
    for old, new in [("* A *RED*", "- A _RED_"), ("* A", "- A"), ("|-|-|", "| --- | :-- |")]:
        page.correct(old, new)
    page.output.write_bytes(page.output.read_bytes().replace(b"\n", b"\r\n"))
    page.change("fig", "plum")
    assert page.run() == ["a plum"]
    assert (page.updates.blocks.corrections, page.copies) == (0, [])
    assert "* A _RED_ PEAR\n* A PLUM\n\n> THE CAT\n> SAT ON\n" in page.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.md", "one\n\ntwo\n"),
        ("a.json", '{"a": "one",\n"b": "two"}'),
        ("a.po", 'msgid "one"\nmsgstr ""\n\nmsgid "two"\nmsgstr ""\n'),
    ],
)
def test_an_output_may_be_saved_as_windows_does(tmp_path, name, source, encoding):
    settings = {"columns": ["*"], "replace": True} if name == "a.json" else {}
    page = Page(tmp_path, name, source, **settings)
    expected = page.text.replace("ONE", "für").replace("two", "six").replace("TWO", "SIX")
    page.output.write_text(page.text.replace("ONE", "für"), encoding, newline="\r\n")
    (ledger,) = tmp_path.rglob("*.sampan-ledger")
    ledger.write_text(ledger.read_text(), newline="\r\n")  # as Git may check it out
    page.change("two", "six")
    assert (page.run(), page.text, page.copies) == (["six"], expected, [])


@pytest.mark.parametrize("place", range(3))
def test_a_repeated_block_keeps_its_own_correction(tmp_path, place):
    def file(answers, questions=("one", "two", "six")):
        return "".join(map("{}\n\n{}\n\n".format, questions, answers))

    page = Page(tmp_path, "a.md", file(["yes"] * 3))
    answers = ["Doch" if at == place else "YES" for at in range(3)]
    page.output.write_text(file(answers, ["ONE", "TWO", "SIX"]))
    page.source.write_text(file(["yes"] * 4, ["ten", "one", "two", "six"]))
    page.run()
    assert page.text == file(["YES", *answers], ["TEN", "ONE", "TWO", "SIX"])


@pytest.mark.parametrize("is_folder", [True, False])
def test_a_clone_at_another_path_is_updated(tmp_path, is_folder):
    def paths(clone):
        return [
            tmp_path / clone / folder / ("" if is_folder else "a.md") for folder in ("in", "out")
        ]

    for folder in ("in", "out"):
        (tmp_path / "one" / folder).mkdir(parents=True)
    (tmp_path / "one/in/a.md").write_text("secret words\n\nend\n")
    run(*paths("one"))
    (tmp_path / "one").rename(tmp_path / "two")
    edit(tmp_path / "two/out/a.md", "END", "Ende")
    edit(tmp_path / "two/in/a.md", "words", "things")
    assert not run(*paths("two")).updates.copies
    assert (tmp_path / "two/out/a.md").read_text() == "SECRET THINGS\n\nEnde\n"
    (ledger,) = tmp_path.rglob("*.sampan-*")
    private = ["secret", "ende", "a.md", "two", hashlib.sha256(b"end").hexdigest()[:16]]
    assert not any(text in ledger.read_text().lower() for text in private)


@pytest.mark.parametrize("is_folder", [True, False])
def test_a_document_without_a_record_is_copied_aside(tmp_path, is_folder):
    (tmp_path / "a.md").write_text("words\n")
    (output := tmp_path / "out" / "a.md").parent.mkdir()
    output.write_text("mine\n")
    output.chmod(0o600)
    summary = run(tmp_path / "a.md", output.parent if is_folder else output)
    ((copy, doubt),) = summary.updates.copies.items()
    assert (output.read_text(), copy.read_text(), doubt) == ("WORDS\n", "mine\n", Doubt.FOREIGN)
    assert copy.stat().st_mode & 0o777 == 0o600


def test_single_subtitles_are_copied_aside_if_they_would_change(tmp_path):
    source, output = tmp_path / "a.srt", tmp_path / "b.srt"
    source.write_text("1\n00:00:01,000 --> 00:00:02,000\nHello there.\n")
    assert [run(source, output).updates.copies for _ in range(2)] == [{}, {}]
    edit(output, "HELLO", "Hallo")
    (copy,) = run(source, output).updates.copies
    assert ("Hallo" in copy.read_text(), "HELLO" in output.read_text()) == (True, True)


@pytest.mark.parametrize("damage", ["output", "ledger", "other text", "emptied"])
def test_an_output_that_cannot_be_matched_is_copied_aside(page, damage):
    page.correct("CAT", "Kater")
    if damage == "ledger":
        edit(page.output.parent / ".sampan/a.md.sampan-ledger", "\n", "\n<<<<<<< HEAD\n")
    else:
        contents = {"output": b"Kater \xff", "other text": b"Kater\n\nund Maus\n", "emptied": b"\n"}
        page.output.write_bytes(contents[damage])
    before = page.output.read_bytes()
    page.change("dogs", "hounds")
    page.run()
    assert page.text == page.source.read_text().upper()
    assert {path.read_bytes(): doubt for path, doubt in page.updates.copies.items()} == {
        before: Doubt.UNMATCHED
    }


def test_an_output_that_is_saved_during_the_run_is_left_for_the_next(page):
    saved = page.text.replace("CAT", "Kater")
    page.change("dogs", "hounds")
    with pytest.raises(SampanError, match="changed while it was being translated"):
        run(
            page.source.parent,
            page.output.parent,
            lambda text: page.output.write_text(saved) and text,
        )
    page.run()
    assert ("Kater" in page.text, "HOUNDS" in page.text, page.copies) == (True, True, [])


def test_restart_starts_over_and_keeps_a_copy_only_of_corrections(page):
    assert (len(page.run(restart=True)), page.copies) == (16, [])
    page.correct("CAT", "Kater")
    before = page.text
    page.run(restart=True)
    assert (page.text, page.copies) == (page.source.read_text().upper(), [before])


def test_a_changed_glossary_redoes_only_uncorrected_blocks_with_a_changed_term(page, caplog):
    page.correct("MAT.", "Matte.")
    glossary = {"cat": "Katze", "dogs": "Hunde", "owls": "Eulen"}
    page.run(options={"glossary": glossary})
    assert (page.updates.blocks.translated, "Hunde" in page.text, "Katze" in page.text) == (
        2,
        True,
        False,
    )
    page.run(options={"glossary": glossary | {"owls": "Uhus"}})
    assert (page.updates.blocks.translated, "Uhus" in page.text) == (1, True)
    written = page.output.stat().st_ino
    assert page.run(options={"glossary": glossary | {"owls": "Uhus", "yak": "Jak"}}) == []
    assert (page.summary.skipped, page.output.stat().st_ino, page.copies) == (1, written, [])


@pytest.mark.parametrize(
    ("options", "cause"), [({"digest": "two"}, "model"), ({"beam_size": 2}, "beam size")]
)
def test_a_changed_model_redoes_uncorrected_blocks_and_resumes(
    page, monkeypatch, caplog, options, cause
):
    caplog.set_level("INFO")
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    page.correct("CAT", "Kater")
    before = page.text
    with pytest.raises(KeyboardInterrupt):
        page.run(Model(stop_at="few ever fall."), options=options)
    assert 0 < len(page.run(options=options)) < 14
    assert (page.text, page.copies) == (before, [])
    print_summary(page.summary, Job())
    assert "Updated 1 file: translated 7 blocks, and kept 1, with 1 correction." in caplog.text
    assert f"in 1 file again, as the {cause} has changed" in caplog.text


def test_another_target_does_not_take_a_folders_place(page):
    with pytest.raises(SampanError, match="target language has changed"):
        page.run(options={"target": "fr"})
    assert page.run() == []


def test_kept_and_skipped_blocks_stay_in_the_report_until_they_are_corrected(tmp_path):
    def listed():
        entries = map(json.loads, (tmp_path / "report").read_text().splitlines())
        return [(entry["line"], entry["translation"]) for entry in entries]

    page = Page(tmp_path, "a.md", "room 7\n\nfloor 7\n", report=tmp_path / "report")
    page.change("room", "new\n\nroom")
    for _ in range(2):
        page.run()
        assert listed() == [(3, "ROOM"), (5, "FLOOR")]
    page.correct("ROOM", "Raum 7")
    page.run(report=None)
    assert page.summary.report.counts == {"number": 2}
    page.change("new", "old")
    page.run()
    assert listed() == [(5, "FLOOR")]


@pytest.mark.parametrize("name", ["a.md", "a.html"])
def test_a_bilingual_document_is_updated(tmp_path, name):
    forms = ["# {}\n\n", "{}\n\n"] if name == "a.md" else ["<h1>{}</h1>", "<p>{}</p>"]
    source = "".join(forms[place % 2].format(text) for place, text in enumerate(PARAGRAPHS))
    page = Page(tmp_path, name, source, bilingual=True)
    for old, new in [("CAT", "Kater"), ("DOGS", "Hunde")]:
        page.correct(old, new)
    page.change("birds", "larks")
    page.change("fish", "eels")
    page.run()
    run(page.source, fresh := tmp_path / name, bilingual=True)
    assert page.text == fresh.read_text().replace("CAT", "Kater").replace("DOGS", "Hunde")
    assert (page.updates.blocks.translated, page.copies) == (2, [])


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.md", "# {0} cats\n\n- {0} dogs\n\n|one|\n|-|\n|{0} owls|\n"),
        ("a.html", '<h1>{0} cats</h1><button>{0} dogs</button><img src="{1}" alt="the owls">'),
        ("a.epub", "<h1>{0} cats</h1><p>{0} dogs</p><p><a href='{1}'>the owls</a></p>"),
    ],
    ids=["md", "html", "epub"],
)
def test_a_block_that_holds_both_languages_keeps_its_correction(tmp_path, name, form):
    def file(address):
        link = "see [this]({})" if name == "a.md" else 'see <a href="{}">this</a>'
        content = form.format(link.format(address), address)
        return book_of(content) if name == "a.epub" else content.encode()

    def content(path):
        return unzipped(path.read_bytes()) if name == "a.epub" else path.read_text()

    page = Page(tmp_path, name, file("old"), bilingual=True)
    page.source.write_bytes(file("new"))
    run(page.source, fresh := tmp_path / name, bilingual=True)
    for path in (page.output, fresh):
        for old, new in [("CATS", "Katzen"), ("DOGS", "Hunde"), ("OWLS", "Eulen")]:
            edit(path, old, new)
    assert (page.run(), content(page.output)) == ([], content(fresh))


@pytest.mark.parametrize("change", [("old", "new"), ("the end", "the stop")])
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.md", "- [a fig](old)\n\n![a cat](old)\n\n{% if old %}yes{% else %}no{% endif %}\n\n"),
        ("a.md", "[a fig]\n\n[a fig]: old\n\n"),
        ("a.html", '<li><a href="old">a fig</a></li><label for="old">a name</label>'),
    ],
    ids=["md", "reference", "html"],
)
def test_markup_around_both_languages_is_written_once(tmp_path, name, source, change):
    page = Page(tmp_path, name, f"{source}<p>the end</p>\n", bilingual=True)
    page.source.write_text(page.source.read_text().replace(*change))
    assert set(page.run()) <= {"the stop"}
    run(page.source, fresh := tmp_path / name, bilingual=True)
    assert (page.text, page.copies) == (fresh.read_text(), [])


def test_alike_blocks_in_both_languages_are_told_apart(tmp_path):
    source = "# yes\n\nyes\n\n- `a` the file\n- `b` the file\n- `c` the file\n\n# yes\n\nend\n"
    page = Page(tmp_path, "a.md", source, bilingual=True)
    page.correct("`b` THE FILE", "`b` Datei")
    for old, new in [("- `a` the file\n", ""), ("# yes", "## yes")]:
        page.change(old, new)
        assert page.run() == []
    run(page.source, fresh := tmp_path / "a.md", bilingual=True)
    assert (page.text, page.copies) == (fresh.read_text().replace("`b` THE FILE", "`b` Datei"), [])


def test_a_json_object_is_matched_by_its_keys_in_any_order(tmp_path):
    source = {"a": "yes", "b": "yes", "list": ["one", "two"], "n": 1}
    page = Page(tmp_path, "a.json", json.dumps(source), columns=["**"], replace=True)
    page.output.write_text('{"n": 1, "list": ["ONE", "zwei"], "b": "J\\u00e4", "a": "YES"}')
    page.source.write_text(
        json.dumps({"list": ["six", "one", "two"], "a": "yes", "c": "yes", "n": 2})
    )
    assert page.run() == ["six"]
    expected = {"list": ["SIX", "ONE", "zwei"], "a": "YES", "c": "Jä", "n": 2}
    assert (json.loads(page.text), page.copies) == (expected, [])


@pytest.mark.parametrize(
    "review",
    [
        ('"n": 1', '"n": -1'),
        ('"n"', '"mine": "too", "n"'),
        ('1, "m": 2', '2, "m": 1'),
        ("[3, 4]", "[4, 3]"),
        ('"x-y"', '"x y"'),
    ],
)
def test_a_change_outside_the_strings_of_json_is_copied_aside(tmp_path, review):
    source = '{"a": "yes", "n": 1, "m": 2, "list": [3, 4], "id": "x-y"}'
    page = Page(tmp_path, "a.json", source, columns=["a"], replace=True)
    page.correct(*review)
    before = page.text
    page.change("yes", "no")
    page.run()
    assert page.copies == [before]


def test_a_piped_document_is_updated(tmp_path):
    output, settings = tmp_path / "a.json", {"format": "json", "columns": ["*"], "replace": True}
    for word in ("no", "never"):
        reading, writing = os.pipe()
        os.write(writing, json.dumps({"a": "yes", "b": word}, indent=1).encode())
        os.close(writing)
        run(Path(f"/dev/fd/{reading}"), output, **settings)
        os.close(reading)
        if word == "no":
            edit(output, "YES", "ja")
    assert json.loads(output.read_text()) == {"a": "ja", "b": "NEVER"}


def test_a_word_file_keeps_words_in_their_own_formatting_and_is_copied_once_edited(tmp_path):
    def paragraph(*runs):
        return "<w:p>{}</w:p>".format(
            "".join(
                f'<w:r><w:rPr>{form}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'
                for form, text in runs
            )
        )

    bold, italic = "<w:b/>", "<w:i/>"
    first = paragraph(("", "we may see a "), (bold, "red"), ("", " big "), (italic, "pear"))
    page = Page(tmp_path, "a.docx", document(first + paragraph(("", "end"))))
    mine = paragraph(("", "Wir sehen eine "), (italic, "Birne"), ("", " in "), (bold, "Rot"))
    page.output.write_bytes(reviewed := document(mine + paragraph(("", "END"))))
    for old, new in [("end", "stop"), ("stop", "halt")]:
        page.change(old, new)
        assert page.run() == [new]
    assert texts(page.output.read_bytes(), "docx") == [
        "Wir sehen eine <1>Birne</1> in <2>Rot</2>",
        "HALT",
    ]
    body = unzipped(page.output.read_bytes())["word/document.xml"].decode()
    assert body.index(italic) < body.index("Birne") < body.index(bold) < body.index("Rot")
    assert [path.read_bytes() for path in page.output.parent.glob("*.earlier-*")] == [reviewed]


def test_a_bilingual_word_file_is_updated(tmp_path):
    sources = ["one more", "AS IT IS", "two more", "end"]
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in sources)
    body += '<w:p><w:r><w:drawing><wp:docPr descr="a cat"/></w:drawing></w:r></w:p>'
    page = Page(tmp_path, "a.docx", document(body), bilingual=True)
    page.correct("TWO", "zwei")
    page.correct("A CAT", "Kater")
    page.change("end", "stop")
    assert page.run() == ["stop"]
    expected = ["one more", "ONE MORE", "AS IT IS", "two more", "zwei MORE", "stop", "STOP"]
    assert texts(page.output.read_bytes(), "docx") == [*expected, "a cat / Kater"]


TEMPLATE = r"""msgid ""
msgstr ""
"POT-Creation-Date: 2020-01-01\n"
"Last-Translator: NAME\n"
"Language: \n"
"Content-Type: text/plain; charset=UTF-8\n"

#: a.py:1
#, python-format
msgid "open %s"
msgstr ""

#: a.py:2
msgctxt "door"
msgid "open"
msgstr ""

#: a.py:3
msgid "open"
msgstr ""
"""
PLURAL = '\nmsgid "a fig"\nmsgid_plural "figs"\nmsgstr[0] ""\nmsgstr[1] ""\n'


@pytest.fixture
def catalogue(tmp_path):
    page = Page(tmp_path, "a.po", TEMPLATE)
    page.correct("NAME", "Ann")
    page.correct("#: a.py:1\n#, fuzzy, python", "# checked\n#: a.py:1\n#, python")
    page.correct(
        'msgctxt "door"\nmsgid "open"\nmsgstr "OPEN"',
        'msgctxt "door"\nmsgid "open"\nmsgstr ""\n"auf"',
    )
    head, *entries = TEMPLATE.replace("2020", "2021").replace("a.py", "b.py").split("\n\n")
    page.source.write_text("\n\n".join([head, *map(str.strip, reversed(entries))]) + "\n")
    return page


@pytest.mark.skipif(not shutil.which("msgmerge"), reason="needs gettext")
@pytest.mark.parametrize("ledger", ["whole", "missing", "without entries"])
def test_a_catalogue_is_merged_as_msgmerge_does(catalogue, ledger):
    def gettext(*arguments):
        return subprocess.run(arguments, capture_output=True, check=True, text=True).stdout

    expected = gettext("msgmerge", "-N", "-q", catalogue.output, catalogue.source)
    path = catalogue.output.parent / ".sampan/a.po.sampan-ledger"
    if ledger == "missing":
        path.unlink()
    elif ledger == "without entries":  # as when the template of a 0.2.0 folder has changed
        path.write_text(path.read_text().splitlines()[0])
    assert catalogue.run() == []
    assert gettext("msgcat", catalogue.output) == expected
    assert len(catalogue.copies) == (0 if ledger == "whole" else 1)


def test_a_new_entry_has_the_plural_forms_of_the_translators_header(catalogue):
    catalogue.correct('"Language', '"Plural-Forms: nplurals=3; plural=n>1 ? 2 : n;\\n"\n"Language')
    catalogue.source.write_text(catalogue.source.read_text() + PLURAL)
    catalogue.run()
    assert 'msgstr[0] "FIGS"\nmsgstr[1] "A FIG"\nmsgstr[2] "FIGS"\n' in catalogue.text
    assert ("# checked\n#: b.py:1\n#, python-format\n" in catalogue.text, catalogue.copies) == (
        True,
        [],
    )
