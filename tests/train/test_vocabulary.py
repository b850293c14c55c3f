import io
import marshal
import os
import subprocess
import sys

import pytest
import sentencepiece
import torch

from sampan.infer import SampanError
from sampan.infer.text.tokens.words import splitter
from sampan.train.embeddings import load_embeddings
from sampan.train.recipe import Side
from sampan.train.vocabulary import UNKNOWN_ID, make_vocabulary


def tokenizer(sentences, side, role="target"):
    vocabulary = make_vocabulary(sentences, side, role)
    return vocabulary.spec.open(lambda name: vocabulary.file)


def round_trip(text, side):
    own = tokenizer([text], side)
    return own.decode(own.encode(text))


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "jieba"])
def test_chinese_comes_back_with_its_punctuation_and_no_spaces(kind):
    text = "你好，世界！（是吗？）……好：OK。他说“我有3.5个iPhone Pro”，“A”和《书》——对。"
    assert round_trip(text, Side("zh", kind)) == text


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "words"])
@pytest.mark.parametrize(
    "text",
    [
        """He said, "I don't know (yet)." It's $1,000.50, or -5%!""",
        "The boys' e-mail came at 9:30 a.m. - and said 'no'... Why?",
        "मैं ठीक हूँ।",
    ],
)
def test_spaced_languages_come_back_as_written(kind, text):
    assert round_trip(text, Side("en", kind)) == text


def test_jieba_cuts_words_quietly(capfd):
    own = tokenizer(["我们明天去北京。"], Side("zh", "jieba"))
    assert [own.pieces[i] for i in own.encode("我们去北京。")] == ["我们", "去", "北京", "。"]
    assert capfd.readouterr() == ("", "")


def test_jieba_cuts_hyphens_as_the_python_package_does_and_long_runs_too():
    cut = splitter("jieba", {})
    assert " ".join(cut("C-SPAN报道了1-0的比分")) == "C - SPAN 报道 了 1 - 0 的 比分"
    assert "".join(cut("龘" * 2500)) == "龘" * 2500


def test_jieba_warns_of_nothing_and_ignores_the_temp_folder(tmp_path):
    (temp := tmp_path / "temp").mkdir()
    (temp / "jieba.cache").write_bytes(marshal.dumps(({"我": 0, "我们": 0, "我们去": 9}, 9)))
    script = "from sampan.infer.text.tokens.words import splitter\n"
    script += "print(splitter('jieba', {})('我们去'))"
    # Without its compiled files, as some installers leave it, jieba's escapes are warned of.
    hidden = {"TMPDIR": str(temp), "PYTHONPYCACHEPREFIX": str(tmp_path / "compiled")}
    result = subprocess.run(
        [sys.executable, "-P", "-Xutf8", "-Wdefault", "-c", script],
        env=os.environ | hidden,
        capture_output=True,
        encoding="utf-8",
    )
    assert (result.stdout, result.stderr) == ("['我们', '去']\n", "")
    assert [path.name for path in temp.iterdir()] == ["jieba.cache"]


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "words", "jieba"])
def test_lowercasing_and_stripping_are_stored_with_the_tokenizer(kind):
    side = Side("en", kind, lowercase=True, strip_symbols=True)
    assert round_trip("Hello, (BIG) #World!", side).replace(" !", "!") == "hello big world!"


def test_a_word_list_keeps_the_commonest_and_never_reads_special_tokens():
    own = tokenizer(["b a b c b a"], Side("en", "words", vocabulary=5))
    assert own.encode("b a c") == [3, 4, UNKNOWN_ID]
    assert set(own.encode("</s> <s>")) == {UNKNOWN_ID}
    assert own.decode([1, 3, 0, 4, 2]) == "b a"


def test_simplifying_lives_in_the_sentencepiece_file():
    side = Side("zh", "characters", simplify=True)
    model = make_vocabulary(["这个问题没有那么简单，A"], side, "source").file
    stock = sentencepiece.SentencePieceProcessor(model_proto=model)
    ids = stock.encode("這個問題沒有那麼簡單，Ａ")
    assert ids == stock.encode("这个问题没有那么简单,A")
    assert stock.unk_id() not in ids


def test_a_vocabulary_too_small_for_the_alphabet_is_an_error():
    with pytest.raises(SampanError, match="`vocabulary` = 5"):
        make_vocabulary(["abcdefghijk"], Side("en", vocabulary=5), "target")


def test_a_users_sentencepiece_model_keeps_its_ids(tmp_path):
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(["abc abd"]),
        model_writer=(model := io.BytesIO()),
        model_type="char",
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
    )
    (path := tmp_path / "own.model").write_bytes(model.getvalue())
    stock = sentencepiece.SentencePieceProcessor(str(path))
    side = Side("en", model=str(path), lowercase=True)
    vocabulary = make_vocabulary([], side, "target")
    assert vocabulary[2:] == (len(stock) + 1, len(stock), 1, [0, 2, len(stock)])
    assert tokenizer([], side).encode("ＡBc") == stock.encode("abc")

    path.write_text("a\t0\n")
    with pytest.raises(SampanError, match="not a SentencePiece model"):
        make_vocabulary([], side, "target")


@pytest.mark.parametrize("header", ["3 2\n", ""])
def test_word2vec_fills_the_rows_that_it_covers(tmp_path, caplog, header):
    (path := tmp_path / "en.vec").write_text(f"{header}cat 3 0 \r\nzebra 1 1\n3 0 -3\n")
    embedding = torch.nn.Embedding(4, 2)
    before = embedding.weight.detach().clone()
    with caplog.at_level("INFO"):
        load_embeddings(path, embedding, ["<unk>", "▁cat", "dog", "3"], [0, 6, 3, 1])
    after = embedding.weight.detach()
    assert after[[0, 2]].equal(before[[0, 2]])
    assert (after[[1, 3]] / after[1, 0]).tolist() == [[1, 0], [0, -1]]
    assert "2 of 4 tokens (50.0%), and 70.0% of the training text" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [("cat 1 2 3", "line 1: 3 numbers"), ("\ncat 1 x", "line 2: not a word"), ("", "no vector")],
)
def test_unusable_embeddings_name_the_cause(tmp_path, text, message):
    (tmp_path / "en.vec").write_text(text)
    with pytest.raises(SampanError, match=message):
        load_embeddings(tmp_path / "en.vec", torch.nn.Embedding(1, 2), ["cat"], [1])
