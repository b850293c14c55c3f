"""How often the rules and thresholds misjudge human text. Run it with -s to see the rates."""

import pytest

from sampan.infer import Flag
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.loops import cut_loops
from sampan.infer.text.checks.third_script import has_third_script
from sampan.infer.text.marked import Marked
from sampan.infer.text.spans.finder import Findings

CORPORA = [
    *(("ntrex/news", code, 500) for code in ("de", "fr", "zh", "ja")),
    ("zh-en/test", "zh", 0),
]


def lines_of(data, corpus, code, first):
    return (data / f"{corpus}.{code}").read_text("utf-8").splitlines()[first:]


@pytest.mark.parametrize(("corpus", "other", "first"), CORPORA)
def test_prose_is_seldom_taken_for_code_or_a_literal(data, corpus, other, first):
    for code in ("en", other):
        found = [Findings(Marked.of(line), code) for line in lines_of(data, corpus, code, first)]
        as_code = sum(bool(findings.code) for findings in found) / len(found)
        with_spans = sum(bool(findings.marked.spans) for findings in found) / len(found)
        print(corpus, code, f"code {as_code:.1%}, with a span {with_spans:.1%}")
        assert as_code < 0.005
        assert with_spans < 0.05


@pytest.mark.parametrize(("corpus", "other", "first"), CORPORA)
def test_human_translations_are_seldom_flagged(data, corpus, other, first):
    for source, target in [("en", other), (other, "en")]:
        sides = (lines_of(data, corpus, code, first) for code in (source, target))
        pairs = list(zip(*sides, strict=True))
        flags = [flag for pair in pairs for flag in check(*pair, source, target)]
        flags += [Flag.LOOP for text, written in pairs if cut_loops(written, text) != written]
        flags += [Flag.SCRIPT for text, _ in pairs if has_third_script(text, source, target)]
        rates = {
            flag.value: flags.count(flag) / len(pairs)
            for flag in (Flag.LOOP, Flag.NAME, Flag.SCRIPT, Flag.SHORT, Flag.UNCHANGED)
        }
        print(corpus, source, target, {flag: f"{rate:.1%}" for flag, rate in rates.items()})
        assert max(rates.values()) < 0.03
