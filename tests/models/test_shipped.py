"""The shipped checkpoint, which is also a stored checkpoint of format 1."""

import pytest
import sacrebleu
import sentencepiece

from sampan.infer.files.lines import read_file
from sampan.models import load
from sampan.models.names import SHIPPED
from sampan.train.eager import load_eager

NAME = "zh-en-tiny"


def translate(lines, **options):
    with load(NAME, device="cpu", **options) as translator:
        return [result.text for result in translator.translate(lines)]


def share_equal(first, second):
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)


@pytest.fixture(scope="module")
def dev(data):
    return read_file(data / "zh-en" / "dev.zh")


def test_it_is_small():
    assert sum(path.stat().st_size for path in (SHIPPED / NAME).iterdir()) <= 20_000_000


def test_it_translates_every_sentence_in_either_script():
    lines = ["我喜欢这本书。你在哪里？", "我喜歡這本書。你在哪裡？"]
    assert translate(lines) == ["I like this book. Where are you?"] * 2


def test_stock_sentencepiece_gives_its_ids():
    stock = sentencepiece.SentencePieceProcessor(str(SHIPPED / NAME / "source.spm"))
    (ids,) = load(NAME).codec.encode("这个问题没有那么简单。")
    assert stock.encode("這個問題沒有那麼簡單。", add_eos=True) == list(ids)


def test_its_quality_survives_int8(data):
    lines, references = (read_file(data / "zh-en" / f"test.{side}") for side in ("zh", "en"))
    int8, fp32 = (
        sacrebleu.corpus_bleu(translate(lines, precision=precision), [references]).score
        for precision in ("int8", "fp32")
    )
    assert min(int8, fp32) >= 25
    assert abs(int8 - fp32) <= 0.3


def test_fp32_equals_eager_pytorch(dev):
    eager = [result.text for result in load_eager(SHIPPED / NAME).translate(dev)]
    assert share_equal(translate(dev, precision="fp32"), eager) >= 0.99


def test_int8_repeats_exactly_and_hardly_depends_on_the_batches(dev):
    first = translate(dev)
    assert translate(dev, threads=3) == first
    assert share_equal(translate(dev, batch_tokens=150), first) >= 0.995
