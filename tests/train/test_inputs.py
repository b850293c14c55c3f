import pytest
import sentencepiece

from sampan.infer import SampanError
from sampan.infer.text.tokenizers import SentencePieceTokenizer
from sampan.train.corpus import hold_out, read_pairs
from sampan.train.recipe import SHIPPED, Side, read_recipe
from sampan.train.vocabulary import train_tokenizer

MINIMAL = '[source]\nlanguage = "zh"\n[target]\nlanguage = "en"\n'


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.toml")])
def test_shipped_recipes_open_by_name_and_take_overrides(name):
    recipe = read_recipe(name, ["training.epochs=3", "network.tied_output=false"])
    assert (recipe.training.epochs, recipe.network.tied_output) == (3, False)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (MINIMAL + "[training]\nepocs = 3", [], "unknown field `epocs`"),
        (MINIMAL + "[model]", [], "unknown field `model`"),
        (MINIMAL + "[training]\nepochs = 0", [], "training.epochs"),
        (MINIMAL + "[network]\nheads = 7", [], "multiple of `heads`"),
        (MINIMAL + "oops", [], "Recipe .*Expected '='"),
        (MINIMAL, ["network.depth=3"], "unknown field `depth`"),
        (MINIMAL, ["epochs"], "--set training.epochs=3"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, overrides, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(SampanError, match=message):
        read_recipe(str(tmp_path / "recipe.toml"), overrides)


def test_an_unknown_recipe_lists_the_shipped_ones():
    with pytest.raises(SampanError, match="zh-en-tiny"):
        read_recipe("nothing")


def test_a_tsv_as_people_save_it(tmp_path, caplog):
    path = tmp_path / "pairs.tsv"
    path.write_bytes('\ufeff你好\t"Hi\t\r\n\r\n\t\r\n只有一边\r\n再见\tBye\tcredit'.encode())
    assert read_pairs([path]) == [("你好", '"Hi'), ("再见", "Bye")]
    assert "line 4" in caplog.text


def test_parallel_files_must_be_equally_long_and_not_empty(tmp_path):
    for name, text in {"a": "1\n2\n", "b": "one\ntwo\n", "c": "one\n", "d": "\n"}.items():
        (tmp_path / name).write_text(text)
    assert read_pairs([tmp_path / "a", tmp_path / "b"]) == [("1", "one"), ("2", "two")]
    with pytest.raises(SampanError, match="2 and 1 lines"):
        read_pairs([tmp_path / "a", tmp_path / "c"])
    with pytest.raises(SampanError, match="No sentence pairs"):
        read_pairs([tmp_path / "d"])


def test_held_out_pairs_share_no_sentence_with_the_rest():
    rest, dev = hold_out([(str(n // 2), str(n // 3)) for n in range(400)], seed=1)
    assert len(dev) == 21
    assert len(rest) > 300
    for side in (0, 1):
        assert not {pair[side] for pair in rest} & {pair[side] for pair in dev}


@pytest.mark.parametrize("kind", ["characters", "sentencepiece"])
def test_chinese_output_keeps_full_width_punctuation(kind):
    text = "你好，世界！（是吗？）……好：OK。"
    model = train_tokenizer([text], Side("zh", kind), fold_forms=False)
    tokenizer = SentencePieceTokenizer(model)
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_simplifying_lives_in_the_sentencepiece_file():
    side = Side("zh", "characters", simplify=True)
    model = train_tokenizer(["这个问题没有那么简单，A"], side, fold_forms=True)
    stock = sentencepiece.SentencePieceProcessor(model_proto=model)
    ids = stock.encode("這個問題沒有那麼簡單，Ａ")
    assert ids == stock.encode("这个问题没有那么简单,A")
    assert stock.unk_id() not in ids


def test_a_vocabulary_too_small_for_the_alphabet_is_an_error():
    with pytest.raises(SampanError, match="`vocabulary` = 5"):
        train_tokenizer(["abcdefghijk"], Side("en", vocabulary=5), fold_forms=False)
