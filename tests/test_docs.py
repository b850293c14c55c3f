"""The manual's links arrive, and its examples run as they are written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sampan.infer import Flag
from sampan.infer.formats.record import FormatFlag
from sampan.models import load
from tests.support.command import command

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links_of(page):
    """The file and the anchor of each relative link."""
    without_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    addresses = map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", without_code))
    return [
        ((page.parent / address.path).resolve() if address.path else page, address.fragment)
        for address in addresses
        if not address.scheme
    ]


def anchors_of(page):
    """The ids that GitHub gives the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples_of(name, language):
    blocks = FENCE.findall((DOCS / name).read_text("utf-8"))
    return [code for named, code in blocks if named == language]


def run(script, folder):
    programs = {"sampan": shlex.join(command()), "python": shlex.quote(sys.executable)}
    functions = "".join(f'{name}() {{ {program} "$@"; }}\n' for name, program in programs.items())
    arguments = ["bash", "-ec", functions + script]
    result = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result


def without_words(text):
    """Another processor may choose other English words."""
    return re.sub(r"[A-Za-z' ,.!?]+", "", text)


def test_every_link_arrives():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links_of(readme)}


def test_every_flag_is_explained():
    explained = re.findall(r"(?m)^\| `([\w-]+)` \|", prose_of(DOCS / "reference" / "flags.md"))
    assert {*Flag, *FormatFlag} <= set(explained)


@pytest.mark.parametrize("name", ["catalogues.md", "data-sets.md", "documents.md", "updating.md"])
def test_the_first_example_prints_what_the_page_shows(name, tmp_path):
    script, shown = examples_of(name, "sh")[0], examples_of(name, "text")[0]
    assert without_words(run(script, tmp_path).stdout) == without_words(shown)


def test_the_toy_model_learns_its_pairs_and_says_that_it_was_scored_on_them(tmp_path):
    result = run(examples_of("training.md", "sh")[0], tmp_path)
    assert result.stdout.endswith(examples_of("training.md", "text")[0])
    assert "2 of 2 dev pairs (100.0%)" in result.stderr
    assert (tmp_path / "first" / "run.png").exists()


def test_the_recipes_for_scoring_drop_the_bad_pair(tmp_path):
    pairs = [(f"我有{number}只猫。", f"I have {number} cats.") for number in range(2, 22)]
    pairs[7] = ("今天天气很好。", "Where is the station?")
    files = {
        "corpus.zh": [chinese for chinese, _ in pairs],
        "corpus.en": [english for _, english in pairs],
        "pairs.csv": ["zh,en", *map(",".join, pairs)],
        "reviews.jsonl": [json.dumps({"text": chinese}) for chinese, _ in pairs],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")

    run("".join(examples_of("scoring.md", "sh")), tmp_path)

    best, table, *sides = (
        (tmp_path / name).read_text("utf-8").splitlines()
        for name in ("best.jsonl", "kept.csv", "clean.zh", "clean.en")
    )
    assert len(best) == 19
    from_table = {tuple(row.split(",")[:2]) for row in table[1:]}
    for kept in (from_table, set(zip(*sides, strict=True))):
        assert len(kept) > 10
        assert kept <= set(pairs) - {pairs[7]}


@pytest.mark.filterwarnings("ignore:Recommended")
def test_the_script_fine_tunes_a_hub_model_that_sampan_then_runs(tmp_path, monkeypatch):
    from tests.support import hub_models  # imports transformers, which takes seconds

    (script,) = examples_of("fine-tuning.md", "python")
    family = hub_models.saved(hub_models.marian, tmp_path / "start")
    script = script.replace("google-t5/t5-small", "start")
    script = script.replace("translate English to German: ", ">>cmn_Hans<< ")
    monkeypatch.chdir(tmp_path)
    Path("pairs.tsv").write_text("The lamp is on.\t灯亮着。\nCome in.\t请进。\n", "utf-8")
    exec(script, {})
    start, tuned = (Path(name, "model.safetensors").read_bytes() for name in ("start", "tuned"))
    assert start != tuned
    assert load("tuned", **family.languages).translate(["Come in."])[0].text
