"""The runs behind the published comparison of architectures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.train import grid
from sampan.train.corpus import Corpus, Pair, read_pairs
from sampan.train.plan import read_plan
from sampan.train.record import Record
from sampan.train.run import train


class Experiment(NamedTuple):
    name: str
    recipe: str
    overrides: Sequence[str] = ()

    @property
    def languages(self) -> list[str]:
        return self.recipe.split("-")[:2]

    def pairs(self, data: Path, part: str) -> list[Pair]:
        """The train, dev or test pairs, from `data`/zh-en or `data`/ja-zh."""
        languages = self.languages
        folder = data / ("ja-zh" if "ja" in languages else "zh-en")
        if (tsv := folder / f"{part}.tsv").exists():
            return read_pairs(Corpus([str(tsv)], (1, 2) if languages[0] == "zh" else (2, 1)))
        return read_pairs(Corpus([str(folder / f"{part}.{language}") for language in languages]))

    def train(self, data: Path, output: Path) -> Record:
        (variant,) = read_plan(self.recipe, self.overrides).variants
        pairs, dev = self.pairs(data, "train"), self.pairs(data, "dev")
        return train(variant.recipe, pairs, dev, output / self.name)

    def search(self, data: Path, output: Path) -> list[grid.Outcome]:
        variants = read_plan(self.recipe, self.overrides).variants
        pairs, dev = self.pairs(data, "train"), self.pairs(data, "dev")
        return grid.search(variants, pairs, dev, output / self.name)


_SMALL_TRANSFORMER = [
    "target.vocabulary=2000",
    "network.width=128",
    "network.feed_forward=512",
    "network.encoder_layers=3",
    "network.dropout=0.05",
    "training.epochs=",
    "training.minutes=8",
    "training.batch_tokens=1500",
    "training.learning_rate=4e-3",
    "training.warmup_steps=300",
]
_JIEBA = ["source.tokenizer=jieba", "source.vocabulary=16000", "source.coverage=0.99"]
_RECURRENT = ("rnn", "lstm", "gru", "bilstm", "bigru", "gru-attention")

MODELS = [
    *(Experiment(f"zh-en-{kind}", f"zh-en-{kind}") for kind in _RECURRENT),
    Experiment("zh-en-gru-attention-jieba", "zh-en-gru-attention", _JIEBA),
    Experiment("zh-en-transformer", "zh-en-tiny", _SMALL_TRANSFORMER),
    Experiment("en-zh-gru-attention", "en-zh-gru-attention"),
    Experiment("ja-zh-transformer", "ja-zh-transformer"),
]
LENGTH_GRID = Experiment(
    "length-grid",
    "zh-en-gru-attention",
    ["training.max_length=[10,16,64]", "network.attention=[none,dot]", "training.minutes=1.5"],
)
