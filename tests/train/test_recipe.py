import pytest

from sampan.infer import SampanError
from sampan.train.corpus import Corpus
from sampan.train.recipe import FINE_TUNING_RATE, SHIPPED, InheritedSection, read_recipe_file

MINIMAL = '[source]\nlanguage = "zh"\n[target]\nlanguage = "en"\n'
START = "training.start_from=model"
RECURRENT = MINIMAL + '[network]\nkind = "recurrent"\n'


@pytest.fixture
def plan(tmp_path):
    def read(text, *overrides):
        (tmp_path / "recipe.toml").write_text(text)
        return read_recipe_file(str(tmp_path / "recipe.toml"), overrides)

    return read


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.toml")])
def test_shipped_recipes_open_by_name_and_take_overrides(name):
    ((_, recipe),) = read_recipe_file(
        name, ["training.epochs=3", "network.tied_output=false"]
    ).variants
    assert (recipe.training.epochs, recipe.network.tied_output) == (3, False)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (MINIMAL + "[training]\nepocs = 3", [], "unknown field `epocs`"),
        (MINIMAL + "[model]", [], "unknown field `model`"),
        (MINIMAL + "[training]\nepochs = 0", [], "training.epochs"),
        (MINIMAL + "[training]\nepochs = [1, 0]", [], "training.epochs"),
        (MINIMAL + "[training]\nepochs = []", [], "make 0 runs"),
        (MINIMAL + "[network]\nheads = 7", [], "multiple of `heads`"),
        (MINIMAL + "oops", [], "Recipe .*Expected '='"),
        (MINIMAL, ["network.depth=3"], "unknown field `depth`"),
        (MINIMAL, ["training.epocs="], "unknown field `epocs`"),
        (MINIMAL, ["training.minutes=nan"], "training.minutes"),
        (MINIMAL, ["epochs"], "overrides='training.epochs=3'"),
        (MINIMAL, ["source.tokenizer=words", "source.model=a"], "SentencePiece file"),
        (MINIMAL, [START, "network.width=64"], "Cannot set `network.width`"),
        (MINIMAL, [START, "source.lowercase=true"], "Cannot set `source.lowercase`"),
        (RECURRENT + "width = [8, 16]", [START], "Cannot set `network.width`"),
        (MINIMAL, ["training.distillation=0.5"], "needs `training.start_from`"),
        (MINIMAL, ["network.kind=inherited"], "needs `training.start_from`"),
        (RECURRENT, ["network.cell=gpt"], "network.cell"),
        (RECURRENT, ["network.embedding=300"], "`tied_output`"),
        (RECURRENT, ["network.bidirectional=true", "network.width=5"], "even"),
    ],
)
def test_a_bad_recipe_names_its_fault(plan, text, overrides, message):
    with pytest.raises(SampanError, match=message):
        plan(text, *overrides)


def test_an_unknown_recipe_lists_the_shipped_ones():
    with pytest.raises(SampanError, match="zh-en-tiny"):
        read_recipe_file("nothing")


def test_lists_in_the_file_and_in_overrides_make_a_grid(plan):
    variants = plan(RECURRENT + "width = [8, 16]", "network.bidirectional=[true, false]").variants
    assert [list(choices.values()) for choices, _ in variants] == [
        [8, True],
        [8, False],
        [16, True],
        [16, False],
    ]
    assert variants[3].recipe.network.width == 16
    assert len(plan(RECURRENT + "width = [8, 16]", "network.width=4").variants) == 1


def test_an_empty_override_lifts_a_limit():
    ((_, recipe),) = read_recipe_file("zh-en-gru", ["training.minutes="]).variants
    assert (recipe.training.minutes, recipe.training.epoch_limit) == (None, 20)


def test_paths_in_a_recipe_start_at_its_folder(plan, tmp_path):
    text = MINIMAL + 'embeddings = "en.vec"\n[[corpus]]\nfiles = ["a.tsv"]\ncolumns = [4, 3]'
    ((_, recipe),), corpora = plan(text, "source.embeddings=zh.vec")
    assert (recipe.source.embeddings, recipe.target.embeddings) == (
        "zh.vec",
        str(tmp_path / "en.vec"),
    )
    assert corpora == [Corpus([str(tmp_path / "a.tsv")], (4, 3))]


@pytest.mark.parametrize(
    ("text", "overrides", "rate"),
    [
        ("", [START], FINE_TUNING_RATE),
        ("learning_rate = 1e-2", [START], FINE_TUNING_RATE),
        ("learning_rate = 1e-5", [START], 1e-5),
        ("learning_rate = 1e-2", [START, "training.learning_rate=0.003"], 3e-3),
        ('start_from = "a"', [], FINE_TUNING_RATE),
        ('start_from = "a"\nlearning_rate = 1e-2', [], 1e-2),
        ('start_from = "a"', ["training.start_from="], 1e-3),
    ],
)
def test_fine_tuning_takes_a_low_rate_unless_one_was_chosen_for_it(plan, text, overrides, rate):
    ((_, recipe),) = plan(f"{MINIMAL}[training]\n{text}", *overrides).variants
    assert recipe.training.learning_rate == rate
    assert bool(recipe.training.distillation) == bool(recipe.training.start_from)


def test_fine_tuning_records_no_network_but_its_dropout(plan):
    ((_, recipe),) = plan(RECURRENT + "width = 8", START, "network.dropout=0.3").variants
    assert recipe.network == InheritedSection(dropout=0.3)
