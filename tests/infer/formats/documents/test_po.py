"""gettext catalogues: only empty translations are filled, and gettext accepts the result."""

import io
import random
import re
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po

from sampan.infer import Flag, SampanError
from sampan.infer.jobs.findings import write_records
from tests.support.documents import translation
from tests.support.markup import flags, hostile, records, rewritten, texts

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


def require_valid(catalogue):
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
    result = subprocess.run(command, input=catalogue.encode(), capture_output=True)
    assert result.returncode == 0, (result.stderr.decode(), catalogue)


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
        require_valid(rewritten(catalogue(seed), "po", hostile_around_placeholders(seed)))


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
    sources = list(map(str, record.texts))
    results = [translation(text, (right | written).get, as_text=True) for text in record.texts]
    for index, source in enumerate(sources):
        if source in written:
            results[index] = results[index]._replace(flags=(Flag.NUMBER,))
    findings = write_records([record], results).findings
    assert [sources[finding.flagged.index] for finding in findings] == flagged


@pytest.mark.parametrize("language", ["fr", "sr@latin", "ca_ES.UTF-8@valencia", "Klingonese"])
def test_a_catalogue_of_another_language_is_not_filled(language):
    source = HEADER.replace("de\\n", f"{language}\\n") + 'msgid "a"\nmsgstr "b"\n' + PLURAL
    with pytest.raises(SampanError, match=f"catalogue for {language}, and would be filled with de"):
        records(source, "po")


def test_a_variant_of_the_target_language_is_filled_and_keeps_its_name():
    header = HEADER.replace("de\\n", "de_DE@euro\\n")
    assert rewritten(header + PLURAL, "po", upper).startswith(f"{header}#, fuzzy")


@pytest.mark.parametrize("charset", ["Shift_JIS", "CP932", "CP950", "CP949", "JOHAB"])
def test_a_declared_charset_is_obeyed_and_stays_true(charset):
    source = HEADER + 'msgid "表"\nmsgstr "能"\n'  # in Shift JIS, each ends in a backslash
    saved = source.replace("UTF-8", charset).encode(charset)
    assert rewritten(saved, "po") == source.encode()


# A flag; a msgid; the directives that the model must not see.
FORMAT_STRINGS = [
    ("c", "at least %<PRIuMAX> of %-10.*s, 100%%", ["%<PRIuMAX>", "%-10.*s"]),
    ("c", "%2$s of %1$lu", ["%2$s", "%1$lu"]),
    ("python", "%(a b)s has %(n)5d", ["%(a b)s", "%(n)5d"]),
    ("python-brace", "{a.b} has {n:>{w}} {{sets}}", ["{a.b}", "{n:>{w}}"]),
    ("java", "{0} isn''t '{x}' at {1,number,#.#}", ["{0}", "'{x}'", "{1,number,#.#}"]),
    ("java-printf", "%,d in %tY%n", ["%,d", "%tY", "%n"]),
    ("csharp", "{0,-5:D} of {1}", ["{0,-5:D}", "{1}"]),
    ("go", "%[2]v is %t, not %+q", ["%[2]v", "%t", "%+q"]),
    ("lisp", "~D file~:P in ~{~A~^, ~}~%", ["~D", "~:P", "~{", "~A", "~^", "~}", "~%"]),
    ("scheme", "~a is ~10,'0d", ["~a", "~10,'0d"]),
    ("gcc-internal", "%qs is no %<int%>", ["%qs", "%<", "%>"]),
    ("ruby", "%<n>d of %{all}", ["%<n>d", "%{all}"]),
    ("perl", "version %vd of %s", ["%vd", "%s"]),
    ("php", "%'*10d of %s", ["%'*10d", "%s"]),
    ("boost", "%1% of %2%", ["%1%", "%2%"]),
    ("qt", "%1 of %L2", ["%1", "%L2"]),
    ("sh", "$one of ${all}", ["$one", "${all}"]),
]


def flagged_entry(flag, msgid):
    return f'#, {flag}-format\nmsgid "{msgid}"\nmsgstr ""\n\n'


@pytest.mark.parametrize(("flag", "msgid", "directives"), FORMAT_STRINGS)
def test_the_directives_of_a_format_flag_are_literals(flag, msgid, directives):
    *_, record = records(HEADER + flagged_entry(flag, msgid), "po")
    assert [span.text for span in record.texts[0].spans] == directives


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
def test_msgfmt_accepts_any_text_around_the_directives_of_each_language():
    source = HEADER + "".join(flagged_entry(flag, msgid) for flag, msgid, _ in FORMAT_STRINGS)
    for seed in range(20):
        written = "".join(
            record.written([translation(text, hostile(seed)) for text in record.texts]).text
            for record in records(source, "po")
        )
        assert written.count("fuzzy") >= len(FORMAT_STRINGS) - 2  # sh and Qt have no escapes
        require_valid(written)


@pytest.mark.parametrize(
    ("flag", "msgid", "written", "expected"),
    [
        ("java", "The user {0}", "L'utilisateur {0} {", "L''utilisateur {0} '{'"),
        ("c", "%d of all", "%d zu 5 %", "%d zu 5 %%"),
        ("c", "%1$s of %2$s", "%2$s, %1$s", "%2$s, %1$s"),
        ("lisp", "about ~D", "~D ~ so", "~D ~~ so"),
        ("sh", "the $name file", "$namedatei", "$name datei"),
        ("c", "%d of %s", "%s, %d", None),
        ("c", "%d of all", "alle", None),
        ("sh", "$name costs five", "$name kostet 5 $", None),
    ],
)
def test_a_format_string_is_escaped_or_else_left_empty_and_flagged(flag, msgid, written, expected):
    source = HEADER + flagged_entry(flag, msgid)
    assert f'\nmsgstr "{expected or ""}"\n\n' in rewritten(source, "po", lambda _: written)
    assert flags(source, "po", lambda _: written) == ([] if expected else ["format"])


@pytest.mark.parametrize(
    ("flag", "count", "may_lack_it"),
    [("c", "%d", True), ("python", "%(n)d", True), ("python", "%d", False), ("lisp", "~D", False)],
)
def test_a_singular_lacks_its_count_only_where_the_language_allows(flag, count, may_lack_it):
    source = f"{HEADER}#, {flag}-format\n{PLURAL.replace('%d', count)}"
    assert ('[0] "a file!"' in rewritten(source, "po", lambda text: f"{text}!")) == may_lack_it


def test_a_singular_that_would_take_the_wrong_argument_is_not_used():
    entry = PLURAL.replace("a file", "a file in %s").replace("%d files", "%d files in %s")
    written = rewritten(f"{HEADER}#, c-format\n{entry}", "po", lambda text: f"{text}!")
    assert '[0] "%d files in %s!"' in written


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
