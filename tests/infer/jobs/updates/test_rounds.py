"""Rounds of changes to a source, corrections to its output and kills, against a model of both."""

import io
import json
import os
import random
import re
import shutil
from dataclasses import dataclass, replace
from itertools import count, product

import openpyxl
import pytest

from sampan.infer import window
from tests.support.jobs import Model
from tests.support.office import book_of, document, links, part, unzipped, zipped
from tests.support.stubs import run

SEEDS = int(os.environ.get("SAMPAN_SEEDS", "1"))
WORDS = ["".join(letters) for letters in product("bdfklmnrst", "aeiou", "lmn", "ao")]
UNCHECKED = {"language_check": False}  # as these words are not English
TRANSLATION = re.compile(r"[A-Z]{4}(?: [A-Z]{4})+")


@dataclass
class Item:
    """A block of the source, and what a reviewer has made of its translation."""

    key: int
    words: str
    style: int  # its layout or its markup, and the number in a link or in some code
    correction: str | None = None

    @property
    def shown(self):
        return self.correction or self.words.upper()


def markdown(items):
    forms = ["{}\n\n", "- {}\n\n", "> {}\n\n", "{} [to](u{})\n\n", "{}\n\n```\nu{}\n```\n\n"]
    return "".join(forms[item.style % 5].format(item.words, item.style) for item in items)


def html(items):
    forms = ["<p>{}</p>", "<h2>{}</h2>", '<p><img alt="{}" src="a.png"/></p>']
    forms += ['<p>{} <a href="u{}">to</a></p>', "<p>{}</p><pre>u{}</pre>"]
    return "\n".join(forms[item.style % 5].format(item.words, item.style) for item in items)


def po(items):
    entry = '\n#: u{0.style}\nmsgctxt "{0.key}"\nmsgid "{0.words}"\nmsgstr ""\n'
    return 'msgid ""\nmsgstr "Language: \\n"\n' + "".join(map(entry.format, items))


def nested(items):
    fields = {f"k{item.key}": {"t": item.words, "n": f"u{item.style}"} for item in items}
    return json.dumps(fields, indent=1)


def docx(items):
    bold = "<w:r><w:br/></w:r><w:r><w:rPr><w:b/></w:rPr><w:t>to</w:t></w:r>"
    paragraph = '<w:p><w:pPr><w:pStyle w:val="u{}"/></w:pPr><w:r><w:t>{}</w:t></w:r>{}</w:p>'
    return document(
        "".join(paragraph.format(i.style, i.words, bold * (i.style % 2)) for i in items)
    )


def pptx(items):
    paragraph = "<a:p><a:r><a:t>{0.words}</a:t></a:r></a:p>"
    shape = '<p:sp id="u{0.style}"><p:txBody>' + paragraph + "</p:txBody></p:sp>"
    slides = '<p:sldIdLst><p:sldId id="256" r:id="rId1"/></p:sldIdLst>'
    return zipped(
        {
            "_rels/.rels": links(("officeDocument", "ppt/presentation.xml")),
            "ppt/presentation.xml": part("p:presentation", slides),
            "ppt/_rels/presentation.xml.rels": links(("slide", "slide.xml")),
            "ppt/slide.xml": part("p:sld", "".join(map(shape.format, items))),
        }
    )


def epub(items):
    return book_of(html(items))


def xlsx(items):
    book = openpyxl.Workbook()
    for item in items:
        book.active.append([item.words, item.style])
    book.save(file := io.BytesIO())
    return file.getvalue()


FORMATS = {
    "a.md": (markdown, {}),
    "a.html": (html, {}),
    "a.po": (po, {}),
    "a.json": (nested, {"columns": ["*.t"], "replace": True}),
    "beside.json": (nested, {"columns": ["*.t"]}),
    "a.docx": (docx, {}),
    "a.pptx": (pptx, {}),
    "a.epub": (epub, {}),
    "a.xlsx": (xlsx, {}),
}


def text_of(content):
    if not content.startswith(b"PK"):
        return content.decode()
    if "xl/workbook.xml" in unzipped(content):
        return str(list(openpyxl.load_workbook(io.BytesIO(content)).active.values))
    return b"".join(unzipped(content).values()).decode()


def corrected(content, place, correction):
    """A file with another text for one of its translations."""
    places = count()

    def in_text(text):
        return TRANSLATION.sub(
            lambda found: correction if next(places) == place else found[0], text
        )

    if not content.startswith(b"PK"):
        return in_text(content.decode()).encode()
    if "xl/workbook.xml" not in unzipped(content):
        return zipped({name: in_text(data.decode()) for name, data in unzipped(content).items()})
    book = openpyxl.load_workbook(io.BytesIO(content))
    book.active.cell(place + 1, 1).value = correction
    book.save(file := io.BytesIO())
    return file.getvalue()


class Killed(BaseException):
    pass


class Project:
    """A source, its output, and the model of what each should hold."""

    def __init__(self, root, name, seed):
        self.chance, self.keys, self.root = random.Random(f"{name}{seed}"), count(), root
        self.write, self.settings = FORMATS[name]
        self.source, self.output = root / "in" / name, root / "out" / name
        self.is_folder = self.chance.random() < 0.5
        for path in (self.source, self.output):
            path.parent.mkdir(parents=True)
        self.items = [self.new_item() for _ in range(8)]  # of the source
        self.written = []  # the items that the output has, which a kill leaves behind the source
        self.corrections = set()  # all that were ever made, and not corrected again

    def sentence(self):
        return " ".join(self.chance.sample(WORDS, 4))

    def new_item(self):
        return Item(next(self.keys), self.sentence(), self.chance.randrange(100))

    def change_source(self):
        items, chance = self.items, self.chance
        place, other = chance.randrange(len(items)), chance.randrange(len(items))
        match chance.choice(["insert", "change", "move", "delete", "repeat", "restyle"]):
            case "change":
                items[place] = replace(items[place], words=self.sentence(), correction=None)
            case "move":
                items.insert(other, items.pop(place))
            case "delete" if len(items) > 4:
                del items[place]
            case "repeat":
                items.insert(other, replace(items[place], key=next(self.keys), correction=None))
            case "restyle":  # another link or other code, in the same markup
                items[place].style += 10
            case _:
                items.insert(place, self.new_item())

    def correct(self):
        place = self.chance.randrange(len(self.written))
        item = self.written[place]
        kept_words = self.chance.choice([0, 3])
        new = [*item.shown.split()[:kept_words], *self.sentence().upper().split()[kept_words:]]
        self.corrections.discard(item.correction)
        item.correction = " ".join(new)
        self.corrections.add(item.correction)
        self.output.write_bytes(corrected(self.output.read_bytes(), place, item.correction))

    def run(self):
        content = self.write(self.items)
        self.source.write_bytes(content if isinstance(content, bytes) else content.encode())
        paths = (self.source, self.output)
        model = Model()
        run(
            *(path.parent if self.is_folder else path for path in paths),
            model,
            options=UNCHECKED,
            **self.settings,
        )
        return model.seen

    def run_and_kill(self, monkeypatch, last=None):
        """Leave the files as they are at some step, with none of the tidying that an error has."""
        steps, left = count(), self.root.with_name("left")
        last = self.chance.randrange(24) if last is None else last
        before = self.output.exists() and self.output.stat().st_ino

        def stopping(function):
            def step(*arguments, **named):
                if next(steps) == last:
                    shutil.copytree(self.root, left)
                    raise Killed(self.output.exists() and self.output.stat().st_ino != before)
                return function(*arguments, **named)

            return step

        try:
            with monkeypatch.context() as patch:
                for name in ("replace", "unlink", "fsync"):
                    patch.setattr(os, name, stopping(getattr(os, name)))
                self.run()
        except Killed as kill:
            shutil.rmtree(self.root)
            left.rename(self.root)
            if kill.args[0]:  # the output had been replaced
                self.check()
            return True
        self.check()
        return False

    def check(self):
        text = text_of(self.output.read_bytes())
        shown = TRANSLATION.findall(text)
        made = {item.correction: item.words for item in self.written if item.correction}
        for item, found in zip(self.items, shown, strict=True):
            twins = [other for other in (*self.items, *self.written) if other.words == item.words]
            if len({twin.key for twin in twins}) > 1 and self.output.suffix not in (".po", ".json"):
                # Nothing says which of two equal blocks has moved, or has gone.
                assert found == item.words.upper() or made[found] == item.words
                item.correction = found if found in made else None
        assert shown == [item.shown for item in self.items]
        assert re.findall(r"\bu\d+", text) == re.findall(
            r"\bu\d+", text_of(self.source.read_bytes())
        )
        files = "".join(
            text_of(path.read_bytes()) for path in self.output.parent.glob("*.earlier-*")
        )
        assert all(correction in text + files for correction in self.corrections)
        self.written = list(self.items)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 4)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize(("name", "seed"), list(product(FORMATS, range(SEEDS))))
def test_no_correction_is_lost_or_misplaced(tmp_path, monkeypatch, name, seed):
    project = Project(tmp_path / "project", name, seed)
    for _ in range(6):
        for _ in range(project.chance.randrange(3)):
            project.run_and_kill(monkeypatch)
            if project.written and project.chance.random() < 0.5:
                project.correct()
            if project.chance.random() < 0.3:
                project.change_source()
        had = {item.words for item in project.written}
        new = {item.words for item in project.items if item.words not in had}
        repeated = {
            a.words
            for a, b in product(project.items, repeat=2)
            if a.words == b.words and a is not b
        }
        seen = " ".join(project.run())
        assert {item.words for item in project.items if item.words in seen} <= new | repeated
        project.check()
        for _ in range(project.chance.randint(1, 3)):
            project.correct()
        for _ in range(project.chance.randint(1, 3)):
            project.change_source()


@pytest.mark.parametrize(("name", "seed"), list(product(FORMATS, range(SEEDS))))
def test_without_corrections_an_update_is_a_fresh_run(tmp_path, monkeypatch, name, seed):
    project = Project(tmp_path / "project", name, seed)
    for _ in range(3):
        project.run_and_kill(monkeypatch)
        for _ in range(3):
            project.change_source()
        project.run()
        project.check()
    run(project.source, fresh := tmp_path / name, options=UNCHECKED, **project.settings)
    assert project.output.read_bytes() == fresh.read_bytes()
    left = {path.suffix for path in project.output.parent.rglob("*") if path.is_file()}
    assert left == {fresh.suffix, ".sampan-ledger"}


def test_a_kill_at_any_step_of_an_update_loses_nothing(tmp_path, monkeypatch):
    for step in count():
        project = Project(tmp_path / str(step) / "project", "a.md", seed=0)
        project.run()
        project.check()
        for _ in range(8):
            project.correct()
        superseded = next(item for item in project.items if item.correction)
        project.items.remove(superseded)
        project.items.insert(0, project.new_item())
        was_killed = project.run_and_kill(monkeypatch, step)
        project.correct()
        project.run()
        project.check()
        if not was_killed:
            break
    assert step > 10
