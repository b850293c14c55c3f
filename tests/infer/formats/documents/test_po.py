"""gettext catalogues: only empty translations are filled, and gettext accepts the result."""

import io
import random
import re
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po

from sampan.infer import Flag, SampanError, Translation
from sampan.infer.jobs.findings import write_records
from tests.support.markup import hostile, records, rewritten, texts

HEADER = """msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\\n"
"Language: de\\n"
"Plural-Forms: nplurals=2; "
"plural=(n != 1);\\n"

"""
TEMPLATE = """#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: PACKAGE "
"VERSION\\n"
"Language: \\n"
"Content-Type: text/plain; charset=CHARSET\\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"

"""
PLURAL = 'msgid "a file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
ENTRIES = [
    '#. note\n#: a.py:1\nmsgid "one {}"\nmsgstr ""\n',
    '#, python-format\nmsgctxt "menu"\nmsgid ""\n"hi %(name)s, "\n"\\"{}\\"\\n"\nmsgstr ""\n""\n',
    '#, python-brace-format\n#| msgid "old"\nmsgid "\\nhi {{name}} {}"\nmsgstr ""\n',
    '#, c-format\nmsgid "%d cat {}"\nmsgid_plural "%d cats"\nmsgstr[0] ""\nmsgstr[1] ""\n',
    '# done\nmsgid "yes {}"\nmsgstr  "j\\x61"\n',
    '#, fuzzy\n#~ msgid "gone {}"\n#~ msgstr ""\n',
]


def upper(text):
    return text.upper().replace("%D", "%d")


def catalogue(seed):
    chance = random.Random(seed)
    entries = [own.format(number) for number, own in enumerate(chance.choices(ENTRIES, k=20))]
    source = HEADER + chance.choice(["\n", "", "\n\n"]).join(entries)
    return source.replace("\n", chance.choice(["\n", "\r\n"]))


def hostile_around_placeholders(seed):
    write = hostile(seed)
    return lambda text: re.sub(
        r"(%d|%\(name\)s|\{name\})|[\w ]+", lambda m: m[1] or write("a"), text
    )


def test_any_catalogue_keeps_its_bytes_or_its_entries():
    for seed in range(40):
        source = catalogue(seed)
        assert rewritten(source, "po", str) == source
        written = rewritten(source, "po", hostile_around_placeholders(seed))
        before, after = (read_po(io.StringIO(own), abort_invalid=True) for own in (source, written))
        for old, new in zip(before, after, strict=True):
            kept = ("id", "context", "auto_comments", "user_comments", "locations", "previous_id")
            assert [getattr(new, name) for name in kept] == [getattr(old, name) for name in kept]
            if old.id and any(old.string):
                assert (new.string, new.flags) == (old.string, old.flags)
            elif old.id:
                assert all(new.string if new.pluralizable else [new.string])
                assert new.flags == old.flags | {"fuzzy"}


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
def test_msgfmt_accepts_any_translation():
    for seed in range(20):
        written = rewritten(catalogue(seed), "po", hostile_around_placeholders(seed))
        command = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
        result = subprocess.run(command, input=written.encode(), capture_output=True)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('#: a\nmsgid "hi"\nmsgstr ""', '#: a\n#, fuzzy\nmsgid "hi"\nmsgstr "HI"'),
        (
            '#, no-wrap\nmsgid "a\\tb\\n" "\\303\\251"\nmsgstr "" # c\n',
            '#, fuzzy, no-wrap\nmsgid "a\\tb\\n" "\\303\\251"\nmsgstr ""\n"A\\tB\\n"\n"É" # c\n',
        ),
        (
            '#| msgid "old"\nmsgid "hi"\nmsgstr ""\n',
            '#, fuzzy\n#| msgid "old"\nmsgid "hi"\nmsgstr "HI"\n',
        ),
        (
            PLURAL.replace('[0] ""', '[0] "Datei"'),
            "#, fuzzy\n" + PLURAL.replace('[0] ""', '[0] "Datei"').replace('""', '"%d FILES"'),
        ),
    ],
)
def test_how_an_entry_is_filled(entry, expected):
    assert rewritten(HEADER + entry, "po", upper) == HEADER + expected


@pytest.mark.parametrize("header", [TEMPLATE, "", HEADER.replace("de\\n", "en\\n")])
@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("de", ["A FILE", "%d FILES"]),
        ("ja", ["%d FILES"]),
        ("ru", ["%d FILES"] * 3),  # the first form is also that of 21
        ("ar", ["%d FILES", "A FILE", *["%d FILES"] * 4]),
    ],
)
def test_a_template_gets_the_plural_forms_of_the_target(header, language, forms):
    written = rewritten(header + PLURAL, "po", upper, language=language)
    assert re.findall(r'msgstr\[\d\] "(.*)"', written) == forms
    parsed = read_po(io.StringIO(written))
    assert (str(parsed.locale), parsed.num_plurals, parsed.charset) == (
        language,
        len(forms),
        "utf-8",
    )
    assert ('"Project-Id-Version: PACKAGE "\n"VERSION\\n"\n' in written) == (header == TEMPLATE)


def test_the_model_is_shown_that_a_singular_counts_one():
    source = HEADER + PLURAL.replace("a file", "%d file")
    model = {"%d file": "%d Dateien", "%d files": "%d Dateien", "1 file": "1 Datei"}
    assert '[0] "%d Datei"\nmsgstr[1] "%d Dateien"' in rewritten(source, "po", model.get)
    model["1 file"] = "Eine Datei"
    assert '[0] "%d Dateien"' in rewritten(source, "po", model.get)


@pytest.mark.parametrize(
    ("written", "flagged"),
    [
        ({"1 file": "Drei Dateien"}, []),
        ({"1 file": "1 Datei 5"}, ["1 file"]),
        ({"%d file": "%d Dateien 5"}, []),
        ({"%d file": "%d Dateien 5", "1 file": "Drei Dateien"}, ["%d file"]),
        ({"%d files": "%d Dateien 5"}, ["%d files"]),
    ],
)
def test_only_a_translation_that_is_written_is_flagged(written, flagged):
    (record,) = [
        own for own in records(HEADER + PLURAL.replace("a file", "%d file"), "po") if own.texts
    ]
    right = {"%d file": "%d Dateien", "%d files": "%d Dateien", "1 file": "1 Datei"}
    results = [
        Translation((right | written)[text], flags=(Flag.NUMBER,) * (text in written))
        for text in record.texts
    ]
    assert [
        record.texts[own.flagged.index] for own in write_records([record], results).findings
    ] == flagged


def test_a_catalogue_of_another_language_is_not_filled():
    with pytest.raises(SampanError, match="catalogue for de, and would be filled with fr"):
        records(HEADER + PLURAL, "po", language="fr")


def test_a_declared_charset_is_obeyed_and_stays_true():
    source = HEADER + 'msgid "表"\nmsgstr "能"\n'  # in Shift JIS, each ends in a backslash
    saved = source.replace("UTF-8", "Shift_JIS").encode("shift_jis")
    assert rewritten(saved, "po") == source.encode()


@pytest.mark.parametrize(
    "broken",
    [
        'msgid "open\nmsgstr ""\n',
        '# note\nmsgid "a"\n',
        'msgid "a"\nmsgstr ""\n"open\n',
        'msgid "a"\nmsgstr "say "b""\n',
        'msgid "a"\nmsgid_plural "b"\nmsgstr ""\n',
        'msgctxt "open\nmsgid "a"\nmsgstr ""\n',
        "<<<<<<< HEAD\n",
    ],
)
def test_a_broken_entry_names_its_line_or_is_kept(broken):
    source = f'{HEADER}{broken}\nmsgid "next"\nmsgstr ""\n'
    with pytest.raises(SampanError, match="line 8: an entry is not valid"):
        records(source, "po")
    assert texts(source, "po", keep_broken=True) == ["next"]
    assert rewritten(source, "po", keep_broken=True).startswith(HEADER + broken)
