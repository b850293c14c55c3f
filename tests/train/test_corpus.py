import bz2
import gzip
import lzma
import shutil
from itertools import combinations

import pytest

from sampan.infer import SampanError
from sampan.train.corpus import Corpus, read_corpora, read_pairs
from sampan.train.preparation import count_seen, split
from sampan.train.recipe import Training

ANKI = "Hi.\t嗨。\tCC-BY 2.0 (France)\nRun!\t跑！\tCC-BY 2.0 (France)\n".encode()


def corpus(*paths, **settings):
    return Corpus([str(path) for path in paths], **settings)


def test_a_tsv_as_people_save_it(tmp_path, caplog):
    path = tmp_path / "pairs.tsv"
    path.write_bytes('\ufeff你好\t"Hi\t\r\n\r\n\t\r\n只有一边\r\n再见\tBye"\tcredit'.encode())
    assert read_pairs(corpus(path)) == [("你好", '"Hi'), ("再见", 'Bye"')]
    assert "dropped 1 of the rows" in caplog.text
    assert "line 4" in caplog.text


def test_several_corpora_each_with_its_own_columns(tmp_path):
    (tmp_path / "a").write_text("example.jp\t0.7\t你好\tこんにちは\n", "utf-8")
    (tmp_path / "b").write_text("はい\t是\n", "gb18030")
    both = [corpus(tmp_path / "a", columns=(4, 3)), corpus(tmp_path / "b", encoding="gb18030")]
    assert read_corpora(both) == [("こんにちは", "你好"), ("はい", "是")]


@pytest.fixture(params=["gz", "bz2", "xz", "zip", "gztar"])
def packed(request, tmp_path):
    if module := {"gz": gzip, "bz2": bz2, "xz": lzma}.get(request.param):
        (path := tmp_path / f"cmn.txt.{request.param}").write_bytes(module.compress(ANKI))
        return path
    (inside := tmp_path / "inside").mkdir()
    (inside / "_about.txt").write_text("Notes\tthat are no pair\n")
    (inside / "cmn.txt").write_bytes(ANKI)
    return tmp_path / shutil.make_archive(str(tmp_path / "cmn-eng"), request.param, inside)


def test_a_corpus_is_read_as_it_was_downloaded(packed):
    assert read_pairs(corpus(packed, columns=(2, 1))) == [("嗨。", "Hi."), ("跑！", "Run!")]


def test_a_download_that_was_cut_short_is_an_error(packed):
    packed.write_bytes(packed.read_bytes()[:50])
    with pytest.raises(SampanError, match="cut short"):
        read_pairs(corpus(packed))


def test_parallel_files_must_be_equally_long_and_not_empty(tmp_path):
    for name, text in {"a": "1\n2\n", "b": "one\ntwo\t\n\n\n", "c": "one\n", "d": "\n"}.items():
        (tmp_path / name).write_text(text)
    assert read_pairs(corpus(tmp_path / "a", tmp_path / "b")) == [("1", "one"), ("2", "two")]
    with pytest.raises(SampanError, match=r"a has 2 lines and .*c has 1"):
        read_pairs(corpus(tmp_path / "a", tmp_path / "c"))
    with pytest.raises(SampanError, match="No sentence pairs"):
        read_pairs(corpus(tmp_path / "d"))


def test_held_out_sets_share_no_sentence_even_in_another_spelling():
    pairs = [
        (f"{'这這'[n % 2]}{n // 2}", f"{'aA'[n % 2]} {n // 3}{'.!?'[n % 3]}") for n in range(400)
    ]
    sets = split(pairs, None, Training())
    assert len(sets.dev) == len(sets.test) == 21
    assert len(sets.train) + 42 + sum(sets.dropped.values()) == 400
    numbers = [[pairs.index(pair) for pair in part] for part in sets[:3]]
    for one, other in combinations(numbers, 2):
        for group in (2, 3):
            assert not {n // group for n in one} & {n // group for n in other}
    assert count_seen(sets.dev, sets.train) == 0
    assert count_seen([("這1", "new"), ("new", "A0"), ("new", "new")], pairs) == 2


def test_a_corpus_too_small_to_split_names_the_ways_on():
    with pytest.raises(SampanError, match="held_out=0"):
        split([("a", "b"), ("c", "d")], None, Training())
