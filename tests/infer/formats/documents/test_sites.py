"""Markdown as site generators read it: their extensions, headings' anchors, and both languages."""

import io
import random
import re

import pytest

from sampan.infer.formats import read_records
from sampan.infer.formats.documents.markdown import anchors
from sampan.infer.formats.record import FormatOptions, Untranslated
from tests.support.documents import translation
from tests.support.markup import flags, hostile, records, rewritten, texts, untranslated

# Prose is in «marks», and all else must come back as it is.
PAGES = [
    '!!! note "«mind *this*»"\n\n    «one»\n\n    - «two»\n',
    "!!! note\n    «one»\n\n        code\n\n    ```\n    a\n\n    b\n    ```\n",
    '- «item»\n\n    ???+ tip\n        «one»\n\n        === "tab"\n\n            «two»\n',
    "/// warning | «title»\n    attrs: {id: a}\n\n«one»\n///\n//// tab | python\n«two»\n////\n",
    "::: a.module\n    options:\n      members: [one two]\n",
    ":::tip[«title»]{.a}\n«one»\n:::\n::: details «title»\n«two»\n:::\n",
    ":::{note}\n:class: drop down\n«one»\n:::\n",
    "> [!tip]- «title»\n> «one»\n",
    "«one»\n--8<--\na.md\nb.md\n--8<--\n«two»\n<<< @/a.ts{3}\n[[toc]]\n@include a.md\n{!b.md!}\n",
    "«one»\n*[html]: hyper text\n{: .a }\n",
    "«one»\n        - «two»\na. «three»\n\nb.  «four»\n\n    «five»\n",
    "«one»\n\n- «two»\n      ```\n      a b\n\n      c\n      ```\n",
    "import a from './a';\nimport {b} from 'b'\n",
    "export const c = () => {\n  go on;\n\n  stop\n};\n\n«one»\n",
    "<Button\n  kind=\"round\"\n  onClick={() => show('a > b')}\n/>\n",
    "<Tabs>\n  <Tab a={{b}}>\n    «one»\n\n    «two»\n    ```\n    a\n    ```\n  </Tab>\n</Tabs>\n",
    "{/* a\n\nnote */}\n\n«one» {/* a note */} «two» {a.b + c} <Link to={d}>«three»</Link>\n",
    "<div markdown>\n«one»\n```\na b\n```\n</div>\n<CodeBlock>\nrun it\n</CodeBlock>\n",
    "«one»\n{% highlight python %}\nfor a in b:\n\n# go on\n{% endhighlight %}\n«two»\n",
    "{{< text bash >}}\nrun it\n{{< /text >}}\n{{< any >}}\nkey: a b\nlist:\n  - c\n{{< /any >}}\n",
    "{{< note >}}\n«one»\n{{< /note >}}{{< br >}}\n{% comment %}\n\nnot this\n{% endcomment %}\n",
    "{% raw %}{% highlight c %}\nrun it\n{% endhighlight %}{% endraw %}\n",
    "«one» <Highlight>«two»</Highlight> <Code>run it</Code> «three»\n",
    "{% raw %}\n«one»\n{% endraw %}\n\nimport os\nprint(os.name)\n",
    "$$\nl = a\n+ b\n\n# c\n$$\n«one»\n\\[\na\n- b\n\\]\n\\begin{align}\na\n===\n\\end{align}\n",
    "> «one»\n> $$ a * b * c $$\n> «two» \\(a_1 * b * c_1\\) «three»\n",
    "[«one»](u){ .a } *«two»*{: #b } :icon:{ .c } [«three»]{.d} ++ctrl+a++ «four» {.e}\n",
    "«one» [see @doe, p. 3; @roe] «two» @doe [p. 4] «three»^[«four»]\n",
    "[«one»][a.module] «two» ==«three four»== «five»\n",
]


def unmarked(page):
    return re.sub("[«»]", "", page)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_prose_changes(page, line_end):
    page = page.replace("\n", line_end)
    expected = re.sub("«(.*?)»", lambda prose: prose[1].upper(), page)
    assert rewritten(unmarked(page), "markdown") == expected


def test_a_translation_is_cut_into_the_blocks_of_its_source_and_has_its_code():
    for seed in range(100):
        pages = random.Random(seed).choices(PAGES, k=3)
        source = unmarked("\n---\n\n".join(pages))
        assert rewritten(source, "markdown", str) == source
        written = rewritten(source, "markdown", hostile(seed))
        assert len(records(written, "markdown")) == len(records(source, "markdown")), written
        assert untranslated(written, "markdown") == untranslated(source, "markdown"), written


def test_any_soup_of_extensions_comes_back_whole():
    parts = [part for page in PAGES for part in re.split(r"(?<=[\s>}])", unmarked(page))]
    for seed in range(300):
        source = "".join(random.Random(seed).choices([*parts, "猫。", "**", "\n# "], k=25))
        assert rewritten(source, "markdown", str) == source
        rewritten(source, "markdown", hostile(seed), bilingual=seed % 2)


def test_what_an_extension_keeps_is_counted():
    source = '=== "tab"\n\n{% highlight c %}\na\n{% endhighlight %}\n\n{/* a\nb */}\n'
    assert untranslated(source, "markdown") == {"CODE": 4, "COMMENT": 2}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**他是医生。**我来了。", ["<1>他是医生。</1>我来了。"]),
        ("他说**“好”**的，**注意:**这个", ["他说<1>“好”</1>的，<2>注意:</2>这个"]),
        ("好。**他**来，**`a`**。", ["好。<1>他</1>来，<2><3/></2>。"]),
        ("Use {some plain words} or a[i][j]", ["Use {some plain words} or a[i][j]"]),
        ("import taxes\nare high.\n\n!!! What a day", ["import taxes are high.", "!!! What a day"]),
        ("Use `$$` or `{`\n\nand `}` or `$$`", ["Use <1/> or <2/>", "and <1/> or <2/>"]),
        ("```\n{% highlight c %}\n```\nText\n```\n{% endhighlight %}\n```", ["Text"]),
        ("|1|2|\n|:-|-|\n| `str | None` | The name |", ["1", "2", "The name"]),
        ("\\[not maths\\]", ["[not maths]"]),
    ],
)
def test_what_the_model_is_given(source, expected):
    assert texts(source, "markdown") == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("import it {now}", "&#105;mport it \\{now\\}"),
        ("!!! go", "&#33;!! go"),
        ("[so]", "&#91;so\\]"),
    ],
)
def test_a_translation_begins_no_extension(written, expected):
    assert rewritten("text", "markdown", lambda _: written) == expected


def read(path, source):
    options = FormatOptions(str(path), "markdown")
    return list(read_records(io.BufferedReader(io.BytesIO(source.encode())), options))


def in_site(path, source, translate="{} X".format):
    return "".join(
        record.written([translation(text, translate) for text in record.texts]).text
        for record in read(path, source)
    )


def test_in_mdx_every_element_holds_markdown():
    source = "<details>\n  <summary>a *b*</summary>\n  <p>\n    c {d}\n  </p>\n</details>\n"
    expected = source.replace("a *b*", "A *B*").replace("c {", "C {")
    assert in_site("a.mdx", source, str.upper) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# Kitchen #\n", '# Kitchen X<a id="kitchen"></a> #\n'),
        ("A [`b`](u)?\n---\n", 'A [`b`](u)? X<a id="a-b"></a>\n---\n'),
        ("## 欢迎 {.a}", '## 欢迎 X<a id="欢迎"></a> {.a}'),
        ("# A & b", '# A & b X<a id="a--b"></a><a id="a-b"></a>'),
        ("# A\n# A", '# A X<a id="a"></a>\n# A X<a id="a-1"></a><a id="a_1"></a>'),
        ("# A {#b}\n# C { #d .e }", "# A X {#b}\n# C X { #d .e }"),
        ("# A {/* #b */}", "# A X {/* #b */}"),
        ('# A<a id="a"></a>', '# A X<a id="a"></a>'),
        ('??? tip "## A"\n    b', '??? tip "## A X<a id="a"></a>"\n    b X'),
        ("/// tip | ## A\n///", '/// tip | ## A X<a id="a"></a>\n///'),
        ("> [!tip] # A {#b}", "> [!tip] # A X {#b}"),
        ("+++\n+++\n# A ##\n# B {.c}", "+++\n+++\n# A X {#a}\n# B X {#b .c}"),
    ],
)
def test_a_heading_keeps_its_id(source, expected, tmp_path):
    assert in_site(tmp_path / "a.md", source) == expected
    assert texts(expected, "markdown") == [f"{text} X" for text in texts(source, "markdown")]
    assert in_site(tmp_path / "a.md", source, "{}.".format).count("<a") == source.count("<a")


def test_a_heading_in_html_keeps_the_id_that_a_link_needs():
    source = "<h2 align=center>the <b>end</b></h2>\n<h2>other</h2>\n\n[1](#the-end)"
    written = rewritten(source, "markdown")
    assert written.startswith('<h2 id="the-end" align=center>THE <b>END</b></h2>\n<h2>OTHER')
    assert rewritten(written, "markdown") == written


@pytest.mark.parametrize(
    ("settings", "content", "name", "tail"),
    [
        ("mkdocs.yml", "a: b", "docs/a.md", '<a id="its-cafe-1"></a><a id="its-café-1"></a>'),
        ("mkdocs.yml", "- mkdocstrings\n- attr_list", "docs/a.md", " {#its-cafe-1}"),
        ("mkdocs.yml", "- toc:\n  slugify: {case: lower}", "a.md", '<a id="its-café-1"></a>'),
        ("hugo.toml", "", "content/a/b.md", " {#its-café-1}"),
        ("hugo.toml", "", "README.md", '<a id="its-café-1"></a><a id="its-cafe-1"></a>'),
        (".vitepress", "", "a.md", '<a id="it-s-cafe-1"></a><a id="its-café-1"></a>'),
        ("docusaurus.config.js", "a", "docs/a.md", " {#its-café-1}"),
        ("docusaurus.config.js", "v4: true", "docs/a.md", '<span id="its-café-1"></span>'),
        ("other", "", "a.mdx", '<span id="its-café-1"></span>'),
    ],
)
def test_the_id_is_the_one_that_the_site_makes(settings, content, name, tail, tmp_path):
    (tmp_path / settings).write_text(content)
    assert in_site(tmp_path / name, "## It's café 1") == f"## It's café 1 X{tail}"


def test_a_hugo_heading_keeps_the_id_that_the_sites_links_name(tmp_path):
    (tmp_path / "hugo.toml").touch()
    (tmp_path / "b.md").write_text('[a]({{< ref "a.md#see-itu" >}}) [b](/a/#q-amp-a)')
    source = "# See [it](u)\n# Q &amp; A\n# _So_\n# _Far_\n[1](#_so_)"
    ids = re.findall("{#(.*)}", in_site(tmp_path / "a.md", source))
    assert ids == ["see-itu", "q-amp-a", "_so_", "far"]


def test_a_page_that_may_be_hugos_is_known_by_its_keys_or_else_warned_of(tmp_path, caplog):
    anchors._warn_of_unknown_site.cache_clear()
    assert in_site(tmp_path / "a.md", "---\nweight: 1\n---\n# A").endswith("{#a}")
    assert in_site(tmp_path / "a.md", "# A\nweight: 1").startswith("# A X<a")
    assert not caplog.text
    assert in_site(tmp_path / "a.md", "---\ndate: 1\n---\n# A").endswith("</a>")
    assert "Hugo" in caplog.text


@pytest.mark.parametrize(
    ("settings", "other", "inclusion"),
    [
        ("auto_append:\n  - .parts/links.md", "", ""),
        ("a: b", "", '--8<-- "links.md"'),
        ("a: b", "", "--8<--\nlinks.md\n--8<--"),
        ("a: b", "", "{% include links.md %}"),
        ("a: b", "{!a.md!}\n{!links.md!}", ""),
    ],
)
def test_a_shortcut_link_finds_a_definition_in_another_file(settings, other, inclusion, tmp_path):
    (tmp_path / ".parts").mkdir()
    (tmp_path / ".parts/links.md").write_text("[The *guide*]: /guide")
    (tmp_path / "mkdocs.yml").write_text(settings)
    (tmp_path / "b.md").write_text(other or "[this]: /b")
    source = f"see [the *guide*] or [this]\n\n{inclusion}"
    written = in_site(tmp_path / "a.md", source, str.upper)
    assert written.startswith("SEE [THE *GUIDE*][the *guide*] OR \\[THIS\\]\n")


def test_a_link_that_a_missing_file_may_define_stays_and_is_counted(tmp_path):
    source = "see [the *big* `b` guide] now\n\n{% include links.md %}"
    assert in_site(tmp_path / "a.md", source, str.upper).startswith("SEE [the *big* `b` guide] NOW")
    assert sum(
        one.untranslated.get(Untranslated.LINK, 0) for one in read(tmp_path / "a.md", source)
    )


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ('Küche<a id="kitchen-1"></a>', 'Küche<a id="kitchen"></a>'),
        ('Küche<a id="kitchen"></a> {#mine}', 'Küche<a id="kitchen"></a> {#mine}'),
        ("Küche", 'Küche<a id="kitchen"></a>'),
    ],
)
def test_a_heading_that_an_update_keeps_has_its_anchor_once(earlier, expected, tmp_path):
    assert read(tmp_path / "a.md", "# Kitchen")[-1].excerpt.merged(earlier) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("one\ntwo\n", "one\ntwo\n\nONE TWO\n"),
        ("> one\r\n", "> one\r\n>\r\n> ONE\r\n"),
        ("1. one\n   - two\n", "1. one  \n   ONE\n   - two  \n     TWO\n"),
        ("# one\n# two {#a}\n", '# one / ONE<a id="one"></a>\n# two / TWO {#a}\n'),
        ("|one|\n|-|\n|2|\n", "|one <br />ONE|\n|-|\n|2|\n"),
        ('!!! tip "one"\n    two\n', '!!! tip "one / ONE"\n    two\n\n    TWO\n'),
        ("---\ntitle: one\n---\n", "---\ntitle: one / ONE\n---\n"),
        ("[![one](u)](v)\n", "[![one / ONE](u)](v)\n"),
        ("<a id=a></a>so [it](u){#b}", "<a id=a></a>so [it](u){#b}\n\nSO [IT](u)"),
        ("`a`{#b .c} x^2^{#d} so", "`a`{#b .c} x^2^{#d} so\n\n`a`{ .c} X^2^ SO"),
        ("{{% a %}}\none\n{{% /a %}}", "{{% a %}}\none <br />ONE\n{{% /a %}}"),
        ("# a*b", '# a*b / A\\*B<a id="ab"></a>'),
    ],
)
def test_both_languages(source, expected):
    assert rewritten(source, "markdown", bilingual=True) == expected


def test_a_translation_that_would_pair_a_sign_with_its_source_is_flagged():
    assert flags("# a*b", "markdown", "{} c".format, bilingual=True) == ["markup"]
