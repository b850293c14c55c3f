"""Markdown: what is translated, what stays, and that a translation never becomes markup."""

import random
import re
import tomllib

import pytest
import yaml
from markdown_it import MarkdownIt

from sampan.infer.errors import SampanError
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

GITHUB = MarkdownIt("gfm-like2", {"linkify": False})
WORDS = [
    *["word", "two words", "猫", "。", "(", "!", " ", " ", " ", "\\*", "&amp;", "&lt;1>", "`code`"],
    *["*one*", "**two**", " _three_ ", "~~four~~", "***five* six**", "[a](u 't')", "[x]", "[x][]"],
    *["[*b*][x]", "![an *image*](u)", "<b>bold</b>", "<http://a.b>", "<img alt=a>", "<kbd>k</kbd>"],
]
BLOCKS = [
    *["{}\n", "{}\n{}\n", "{}  \n{}\\\n{}\n", "# {}\n", "## {} ##\n", "{}\n---\n", "> {}\n> {}\n"],
    *["> [!TIP]\n> {}\n", "- {}\n  {}\n- [ ] {}\n", "1. {}\n\n   > {}\n{}\n", "```\n{}\n```\n"],
    *["| {} | {} |\n|--|:-:|\n|{}|{}|\n", "{} | {}\n--|--\n{} | {}\n", "<div>\n{}\n</div>\n"],
]


def document(seed):
    chance = random.Random(seed)

    def line(_):
        return "so " + "".join(chance.choices(WORDS, k=chance.randrange(5))) + " on"

    blocks = [re.sub(r"\{}", line, block) for block in chance.choices(BLOCKS, k=3)]
    return "\n".join([*blocks, "[x]: /url\n"]).replace("\n", chance.choice(["\n", "\r\n"]))


def elements(source):
    page = GITHUB.render(re.sub('<a id="[^"]*"></a>', "", source))
    return shape(page.replace("del>", "s>"))


def check(source, seed):
    assert rewritten(source, "markdown", str) == source
    written = rewritten(source, "markdown", hostile(seed))
    assert elements(written) == elements(source), (source, written)
    assert len(records(written, "markdown")) == len(records(source, "markdown"))


def test_any_document_keeps_its_bytes_or_its_elements():
    for seed in range(250):
        check(document(seed), seed)


def test_any_document_keeps_its_elements_in_any_order():
    for seed in range(200):
        source = document(seed)
        written = reordered(source, "markdown", seed)
        before, after = (sorted(map(str, elements(form))) for form in (source, written))
        assert after == before, (source, written)


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("a [b](u) c", "all lost"),
        ("[a](u) or [b](v)", "<1>x <2>y</2></1>"),
        ("a <!-- b --> c", "<1/> x"),  # which would begin a block of HTML
    ],
)
def test_a_block_whose_structure_would_change_is_left_and_flagged(source, translation):
    assert rewritten(source, "markdown", lambda _: translation) == source
    assert flags(source, "markdown", lambda _: translation) == ["markup"]


def test_what_is_not_translated_is_counted():
    source = "Run `ls`:\n\n```sh\nls\n\nrm\n```\n\n    code\n\n<!-- stray\n\nOne.\n\nTwo.\n"
    assert untranslated(source, "markdown") == {"CODE": 3, "COMMENT": 3}


def test_the_examples_of_the_specification(data):
    spec = (data / "commonmark-spec.txt").read_text(encoding="utf-8")
    examples = re.findall(r"(?ms)^`{32} example\n(.*?)^\.\n", spec.replace("→", "\t"))
    assert len(examples) > 650
    for seed, example in enumerate(examples):
        if "<!-->" not in example:  # which html.parser misreads
            check(example, seed)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("> One line\n> goes *on\n> here*.\n", ["One line goes <1>on here</1>."]),
        ("我喜欢\n**猫**。\n", ["我喜欢<1>猫</1>。"]),
        ("Run `ls`, [see](a) ![a cat](b).", ["Run <1/>, <2>see</2> <3>a cat</3>."]),
        ("Tom &amp; Jerry\\!", ["Tom & Jerry!"]),
        ("Not &lt;1> or &lt;/2>, *but* this", ["Not <1> or </2>, <3>but</3> this"]),
        ("A name  \nA street\\\nand more", ["A name<1|>A street <2/>and more"]),
        ("It is.[^1] So.\n\n[^1]: A note", ["It is.<1/> So.", "A note"]),
        ("从$5到$6，和 $x_1$", ["从$5到$6，和 <1/>"]),
        ("<details><summary>More</summary>\n\nText\n</details>", ["More", "Text"]),
        ('<div translate="no">\n\nName\n\n</div>\n\nText', ["Text"]),
        ("A stray <code> here\n\nText", ["A stray <1/>", "Text"]),
        ("Line\rby line\r\rNext\r", ["Line by line", "Next"]),
    ],
)
def test_what_the_model_is_given(source, expected):
    assert texts(source, "markdown") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("- [ ] buy bread\n- [x] go\n", "- [ ] BUY BREAD\n- [x] GO\n"),
        ("![a boat](img/boat.png 'tip')", "![A BOAT](img/boat.png 'tip')"),
        (
            "run:\n\n```\nfor a in b\n```\n\n    code\n",
            "RUN:\n\n```\nfor a in b\n```\n\n    code\n",
        ),
        ("> [!note]\n> mind\n> this\n", "> [!note]\n> MIND THIS\n"),
        ("[home], [home][]\n\n[home]: /a", "[HOME][home], [HOME][home]\n\n[home]: /a"),
        ("a | b\\|c\n-|-\n`d` | e\n", "A | B\\|C\n-|-\n`d` | E\n"),
        ("# 1. title {#title}\n", "# 1. TITLE {#title}\n"),
        ("type <code>git log</code> now", "TYPE <code>git log</code> NOW"),
        ('<img alt="a cat" title="tip"> here', '<img alt="A CAT" title="tip"> HERE'),
        ("> <p>one\n> two</p>\n> <p>three\n", "> <p>ONE TWO</p>\n> <p>THREE\n"),
        ("see http://a.b/_c~d and snake_case", "SEE http://a.b/_c~d AND snake_case"),
        ("text\n:::tip\nmind\nthis\n:::\n", "TEXT\n:::tip\nMIND THIS\n:::\n"),
        ('!!! note "Tip"\n    mind this\n', '!!! note "TIP"\n    MIND THIS\n'),
        ("{% if a < b %}\nyes\n{% endif %}\n", "{% if a < b %}\nYES\n{% endif %}\n"),
        ('[go]({{< ref "a_" >}}) {{ *b* }}', '[GO]({{< ref "a_" >}}) {{ *b* }}'),
        ("so [1] [[a page]] :smile: \\(x_\\)", "SO [1] [[a page]] :smile: \\(x_\\)"),
        ("term\n: meaning\n", "TERM\n: MEANING\n"),
        ("---\nnot front matter\n---\n", "---\nNOT FRONT MATTER\n---\n"),
    ],
)
def test_only_prose_changes(source, expected, tmp_path):
    (tmp_path / "a.md").write_text(source)
    run(tmp_path / "a.md", tmp_path / "b.md")
    assert (tmp_path / "b.md").read_text() == expected


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("text", "1. *a* <b> [c](d)", "1\\. \\*a\\* &lt;b> \\[c\\](d)"),
        ("# text", "1. C #", '# 1. C \\#<a id="text"></a>'),
        ("a *b* c", "x<1> y </1>z", "x *y* z"),
        ("a **b** c", "<1>好。</1>的", "**好。** 的"),
        ("a _b_ c", "很<1>好</1>的", "很 _好_ 的"),
        ("a *b* c", "x <1></1> z", "x <em></em> z"),
        ("a [b](u)", "x!<1>y</1>", "x\\![y](u)"),
        ("`a` and `b`", "x <1/><2/>", "x `a` `b`"),
        ("a *b* c", "<1>x</1> <1> </2>", "*x* &lt;1> &lt;/2>"),
        ("*a* and [b](u)", "<2>y</2> <1>x</1>", "[y](u) *x*"),
        ("*a* and **b**", "<2>y</2><1>x</1>", "**y***x*"),
        ("see a*b in ~/bin", "in ~/bin, a*b", "in ~/bin, a*b"),
        ("see a*b", "a*b a*b", "a\\*b a\\*b"),
        ("text", "$5 or $6", "$5 or $6"),
        ("so [it][a] b", "SO <1>IT</1>: B", "SO [IT][a]: B"),
        ("a [b[^1]](u)\n\n[^1]:", "<1>x<2/></1> y", "[x[^1]](u) y\n\n[^1]:"),
        ("a [b[^n] c][r]\n\n[r]: u", "<1>x<2/></1> y", "[x[^n]][r] y\n\n[r]: u"),
        ("a [[^block]] b", "<1/> x", "[[^block]] x"),
        ("a[^defined-elsewhere] b", "x<1/> y", "x[^defined-elsewhere] y"),
        ("[^1] b\n\n[^1]:", "<1/>: B", "[^1]&#58; B\n\n[^1]:"),
        ("text", "5$ or $6 and 7$", "5&#36; or &#36;6 and 7&#36;"),
    ],
)
def test_how_a_translation_is_written(source, translation, expected):
    assert rewritten(source, "markdown", lambda _: translation) == expected


YAML = """---
# title: no
layout: post
title: a title  # stays
description: >
  two
  lines

menu: {title: inner}
tags: [title, one]
---
text
"""
TOML = """+++
slug = '''
title = "no"
'''
title = 'a title' # stays
description = "two lines"
[menu]
title = "inner"
+++
text
"""


def test_front_matter_keeps_what_readers_do_not_see():
    expected = YAML.replace("a title", "A TITLE").replace(">\n  two\n  lines", '"TWO LINES\\n"')
    assert rewritten(YAML, "markdown") == expected.replace("text", "TEXT")
    expected = TOML.replace("'a title'", '"A TITLE"').replace("two lines", "TWO LINES")
    assert rewritten(TOML, "markdown") == expected.replace("text", "TEXT")
    assert texts("\n---\nlayout: post\ntitle: late\n---\n", "markdown") == ["late"]
    assert texts("---\ntitle: 2024\ndescription:\n---\n", "markdown") == []


@pytest.mark.parametrize(("source", "load"), [(YAML, yaml.safe_load), (TOML, tomllib.loads)])
def test_front_matter_holds_any_translation(source, load):
    def values(text):
        return load(text[4 : text.index(f"\n{source[:3]}\n") + 1])

    for text in ["no", "1.5", "a: b", "a #b", "\x85\x7f", *(hostile(n)("a") for n in range(100))]:
        written = rewritten(source, "markdown", lambda _, text=text: text)
        assert values(written) == values(source) | {"title": text, "description": text}


def test_front_matter_that_generators_show_is_translated():
    source = """---
sidebar_label: a
linkTitle: b
weight: 1\t# a tab
parent: The Guide
hero: {text: c, actions: [{text: d, link: e}]}
features:
  - details: f
    icon: g
---
"""
    assert texts(source, "markdown") == ["a", "b", "The Guide", "c", "d", "f"]
    written = yaml.load(rewritten(source, "markdown", lambda _: "x, y")[4:-4], yaml.CSafeLoader)
    assert written["hero"] == {"text": "x, y", "actions": [{"text": "x, y", "link": "e"}]}


def test_broken_front_matter_names_its_line_or_is_kept():
    source = "---\nlayout: post\ntitle: a: b\n---\ntext\n"
    with pytest.raises(SampanError, match=r"front matter is not valid: .* line 3"):
        records(source, "markdown")
    assert rewritten(source, "markdown", keep_broken=True) == source.replace("text", "TEXT")


@pytest.mark.parametrize(
    "source",
    [
        "text\nab | cd\n:--|--:\nef | *gh*\n",
        "> text\n> ab|cd\n> --- | ---\n> ef|g \\| h\n",
        "|ab|cd|\n|-|-|\n|\n|ef|gh|\n",
    ],
)
def test_a_table_that_the_parser_takes_for_a_paragraph_stays_a_table(source):
    assert "<td" in GITHUB.render(source)
    assert rewritten(source, "markdown") == source.upper()
    for seed in range(30):
        check(source, seed)
