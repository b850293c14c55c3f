"""A recipe: every setting of a training run."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from sampan.export import description

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]

DEFAULT_EPOCHS = 20


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Side(Section, frozen=True):
    language: Annotated[str, Meta(min_length=1)]
    tokenizer: Literal["sentencepiece", "characters", "words", "jieba"] = "sentencepiece"
    vocabulary: Annotated[int, Meta(ge=4)] = 8000
    coverage: Annotated[float, Meta(ge=0.98, le=1)] = 1.0
    simplify: bool = False
    lowercase: bool = False
    strip_symbols: bool = False
    model: str | None = None
    embeddings: str | None = None

    def __post_init__(self) -> None:
        if self.model and self.tokenizer != "sentencepiece":
            raise ValueError(
                '`model` is a SentencePiece file, so `tokenizer` must be "sentencepiece"'
            )


class Transformer(Section, frozen=True, tag_field="kind", tag="transformer"):
    width: Count = 256
    heads: Count = 4
    feed_forward: Count = 1024
    encoder_layers: Count = 3
    decoder_layers: Count = 3
    norm: Literal["pre", "post"] = "pre"
    tied_output: bool = True
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise ValueError("`width` must be even, and a multiple of `heads`")

    def describe(self, source_vocabulary: int, target_vocabulary: int) -> description.Transformer:
        return description.Transformer(
            source_vocabulary=source_vocabulary,
            target_vocabulary=target_vocabulary,
            width=self.width,
            heads=self.heads,
            head_width=self.width // self.heads,
            feed_forward=self.feed_forward,
            encoder_layers=self.encoder_layers,
            decoder_layers=self.decoder_layers,
            norm_place=self.norm,
            tied_output=self.tied_output,
            embedding_scale=self.width**0.5,
        )


class Recurrent(Section, frozen=True, tag_field="kind", tag="recurrent"):
    cell: description.Cell = "gru"
    layers: Count = 1
    bidirectional: bool = False
    attention: description.Attention = "none"
    width: Count = 256
    embedding: Count | None = None  # the width, unless given
    tied_output: bool = True
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if self.bidirectional and self.width % 2:
            raise ValueError("`width` must be even, since each direction takes half")
        if self.tied_output and self.embedding not in (None, self.width):
            raise ValueError("`embedding` must equal `width`, or `tied_output` be false")

    def describe(self, source_vocabulary: int, target_vocabulary: int) -> description.Recurrent:
        embedding = self.embedding or self.width
        return description.Recurrent(
            source_vocabulary=source_vocabulary,
            target_vocabulary=target_vocabulary,
            source_embedding=embedding,
            target_embedding=embedding,
            cell=self.cell,
            layers=self.layers,
            encoder_width=self.width // 2 if self.bidirectional else self.width,
            width=self.width,
            bidirectional=self.bidirectional,
            bridge="tanh" if self.bidirectional else "none",
            attention=self.attention,
            attention_width=0 if self.attention == "none" else self.width,
            dot_scale=self.width**-0.5,  # unscaled, the softmax saturates before it finds words
            tied_output=self.tied_output,
            embedding_scale=embedding**0.5,
        )


class Training(Section, frozen=True):
    epochs: Count | None = None
    minutes: Positive | None = None
    patience: Count | None = None
    batch_tokens: Count = 2000
    max_length: Annotated[int, Meta(ge=2)] = 128
    max_pairs: Count | None = None
    held_out: Annotated[int, Meta(ge=0)] = 1000
    learning_rate: Positive = 1e-3
    warmup_steps: Annotated[int, Meta(ge=0)] = 500
    weight_decay: Fraction = 0.05
    label_smoothing: Fraction = 0.1
    clip_norm: Positive = 1.0
    teacher_forcing: Share = 1.0
    final_teacher_forcing: Share | None = None
    start_from: str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 1

    @property
    def epoch_limit(self) -> int | None:
        return self.epochs or (None if self.minutes else DEFAULT_EPOCHS)


class Recipe(Section, frozen=True):
    source: Side
    target: Side
    network: Transformer | Recurrent = Transformer()
    training: Training = Training()
