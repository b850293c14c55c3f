"""What a job leaves out of an input folder."""

import pytest

from sampan.infer import SampanError
from sampan.infer.jobs.folders import LeftOut
from tests.support.command import succeeds
from tests.support.stubs import run


@pytest.fixture
def site(tmp_path):
    for name in ("site/a.txt", "site/docs/b.txt", "site/docs/draft.txt", "private/key.pem"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("words")
    for name in (".env", ".git/config"):
        (tmp_path / "site" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "site" / name).write_text("secret")
    return tmp_path / "site"


def names_in(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name) for name in files if ".sampan" not in name.parts}


def left_out(summary, reason):
    return sorted(path.name for path, why in summary.left_out.items() if why is reason)


PLAIN = {"a.txt", "docs/b.txt", "docs/draft.txt"}


@pytest.mark.parametrize(
    "target",
    ["../private", "../private/key.pem", "..", "../missing", "step", ".env", ".git", ".git/config"],
)
def test_a_link_to_what_the_job_would_not_take_is_not_read(site, target):
    (site / "link").symlink_to(target)
    (site / "step").symlink_to(site.parent / "private")
    summary = run(site, site.parent / "out")
    assert names_in(site.parent / "out") == PLAIN
    assert left_out(summary, LeftOut.LINK) == ["link", "step"]


def test_links_within_the_input_are_followed_but_not_to_an_excluded_file(site):
    (site / "latest").symlink_to("docs")
    (site / "index.txt").symlink_to(site / "a.txt")
    (site / "docs" / "circle").symlink_to("..")
    site.with_name("alias").symlink_to(site)
    summary = run(site.with_name("alias"), site.parent / "out", exclude=["/docs/draft.txt"])
    assert names_in(site.parent / "out") == {"a.txt", "index.txt", "docs/b.txt", "latest/b.txt"}
    assert left_out(summary, LeftOut.LINK) == ["draft.txt"]


def test_links_out_are_followed_when_asked_for(site):
    (links := site.with_name("links")).mkdir()
    (links / "a.txt").symlink_to("../site/a.txt")
    with pytest.raises(SampanError, match=r"no files but links.*--follow-links"):
        run(links, site.parent / "out")
    run(links, site.parent / "out", follow_links=True)
    assert (site.parent / "out" / "a.txt").read_text() == "WORDS\n"


def test_earlier_outputs_inside_the_input_are_not_input(site):
    run(site, site / "i18n" / "de")
    (site / "german.txt").symlink_to("i18n/de/a.txt")
    for name in ("big.txt.partial", "big.txt.sampan-journal", "notes.partial"):
        (site / name).write_text("words")
    summary = run(site, site / "fr")
    assert names_in(site / "fr") == {*PLAIN, "notes.partial"}
    assert left_out(summary, LeftOut.OUTPUT) == ["big.txt.partial", "big.txt.sampan-journal", "de"]
    run(site / "fr", site.parent / "onward")  # one that the user names is taken
    assert names_in(site.parent / "onward") == names_in(site / "fr")


def test_the_summary_names_links_and_earlier_outputs(site, bundle):
    run(site, site / "de")
    (site / "link").symlink_to("../private")
    told = succeeds("translate", "-m", bundle, "site", "-o", "out", cwd=site.parent).stderr
    assert (
        "Did not follow 1 link to what is outside the input, or left out of it: site/link." in told
    )
    assert "Left out 1 path that earlier jobs wrote: site/de." in told
