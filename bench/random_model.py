"""A network of a published size with random weights, and input on which every engine works alike.

    python -m sampan.bench.random_model DIR [LINES] [--tokenizer MODEL --input FILE | --firefox]

DIR becomes a hub model's folder of OPUS-MT's size, and DIR/input.txt holds the lines. The end token
never wins, and the table of positions stops every translation at 47 tokens.

By default the vocabulary is made up, and each line has 24 tokens. With --tokenizer it is that of
an OPUS-MT model, given as a folder or a hub id, and the lines are those of FILE: cut to 24 tokens,
and without any so short that its translation would stop earlier. Pieces of several characters that
are in source.spm and not in target.spm are never a training target, so they get an output bias of
-20, as training would leave them far below the rest.

With --firefox, DIR holds Firefox's base-memory shape in its own int8 files, with a made-up
vocabulary of 64,000 pieces. Each line has 24 tokens with its end token, and so has its translation.
Engines have different caps, so this network ends a translation by itself.
"""

import argparse
import io
import json
import random
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers

from sampan.bench import marian_files
from sampan.bench.speed.transformers_peer import silence_transformers
from sampan.export.bundle import new_folder
from sampan.export.description import Sinusoids
from sampan.export.hub import read_hub_model
from sampan.export.hub.repository import LocalRepository
from sampan.export.hub.tokenizers import END, UNKNOWN
from sampan.infer import SampanError
from sampan.infer.engine.backend import Floats
from sampan.models.hub import RemoteRepository, pin_for
from sampan.train.corpus import read_parallel

INPUT = "input.txt"
OPUS_MT = {"vocab_size": 65001, "d_model": 512, "layers": 6, "attention_heads": 8, "ffn_dim": 2048}
NEVER_A_TARGET = -20.0

_POSITIONS, _SOURCE_WORDS = 48, 500
_LINE_WORDS = _POSITIONS // 2 - 1  # and the end token
_END_SCALE = 0.07
_TOKENIZER_FILES = ("source.spm", "target.spm", "vocab.json", "tokenizer_config.json")


def write_random_model(folder: Path, lines: int, sizes: dict[str, int] = OPUS_MT) -> list[str]:
    """Write the model, a made-up vocabulary and input into a new folder, and return the input."""
    words = [f"w{index}" for index in range(sizes["vocab_size"] - 3)]
    texts = _made_up_lines(words, lines)
    with new_folder(folder) as partial:
        _write_tokenizer(partial, words)
        _write_network(partial, sizes)
        _write_input(partial, texts)
    return texts


def write_random_firefox(
    folder: Path,
    lines: int,
    options: Mapping[str, Any] = marian_files.BASE_MEMORY,
    spread: float = 0.002,
) -> list[str]:
    """Like `write_random_model`, for a shape in Marian's options, and in Firefox's files.

    With a much wider `spread` of the weights, the end token no longer wins.
    """
    words = [f"w{index}" for index in range(options["dim-vocabs"][0] - marian_files.FIRST_WORD)]
    texts = _made_up_lines(words, lines)
    tensors = marian_files.random_tensors(options, spread)
    tensors[marian_files.OUTPUT_BIAS][0, 1 : marian_files.FIRST_WORD] = -1000  # unknown, and bytes
    tensors["Wemb"][0] = _end_embedding(options["dim-emb"])
    vocabulary = marian_files.made_up_vocabulary([f"▁{word}" for word in words])
    with new_folder(folder) as partial:
        marian_files.write_int8(tensors, partial / "model.ende.intgemm.alphas.bin")
        (partial / "vocab.ende.spm").write_bytes(vocabulary)
        _write_input(partial, texts)
    return texts


def write_with_tokenizer(
    folder: Path, tokenizer: str, texts: Sequence[str], lines: int, sizes: dict[str, int] = OPUS_MT
) -> list[str]:
    """Like `write_random_model`, with a Marian model's tokenizer and up to `lines` of the texts."""
    published = (
        LocalRepository(Path(tokenizer))
        if Path(tokenizer).is_dir()
        else RemoteRepository(tokenizer, pin_for(tokenizer, None))
    )
    with new_folder(folder) as partial:
        for name in _TOKENIZER_FILES:
            shutil.copyfile(published.path(name), partial / name)
        _write_network(partial, sizes)
        kept = list(islice(_of_equal_work(partial, texts), lines))
        if not kept:
            raise SampanError("No line of the input is long enough. Give whole sentences.")
        _write_input(partial, kept)
    return kept


def _end_embedding(width: int) -> Floats:
    """An embedding with which the end token wins after as many words as a line has.

    With small weights, the decoder's output is little but the vector of its position. The step
    from the vector before that place to its own has a large product only with the latter.
    """
    before, last = Sinusoids(endpoint=True).table(_LINE_WORDS + 1, width)[-2:]
    step: Floats = _END_SCALE * (last - before)
    step -= step.mean()  # which a norm takes out
    return step


def _made_up_lines(words: Sequence[str], lines: int) -> list[str]:
    chance = random.Random(0)
    return [" ".join(chance.choices(words[:_SOURCE_WORDS], k=_LINE_WORDS)) for _ in range(lines)]


def _write_network(folder: Path, sizes: dict[str, int]) -> None:
    """Write random weights for the tokenizer that is in the folder."""
    silence_transformers()
    table = LocalRepository(folder).json("vocab.json", dict[str, int])
    settings: dict[str, Any] = {
        f"{stack}_{name}": sizes[name]
        for stack in ("encoder", "decoder")
        for name in ("layers", "attention_heads", "ffn_dim")
    }
    settings |= {
        "vocab_size": len(table),
        "d_model": sizes["d_model"],
        "activation_function": "swish",
        "scale_embedding": True,
        "max_position_embeddings": _POSITIONS,
        "eos_token_id": table[END],
        "pad_token_id": table["<pad>"],
        "decoder_start_token_id": table["<pad>"],
    }
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig(**settings))
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at 0, and an export would leave some out
            torch.nn.init.normal_(parameter, std=0.02)
    source_only = _pieces(folder / "source.spm") - _pieces(folder / "target.spm")
    bias = model.get_buffer("final_logits_bias")[0]
    bias[[table[piece] for piece in source_only & table.keys() if len(piece) > 1]] = NEVER_A_TARGET
    bias[[table[END], table[UNKNOWN]]] = -1000
    model.save_pretrained(folder)


def _pieces(path: Path) -> set[str]:
    model = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
    return set(model.id_to_piece(list(range(len(model)))))


def _of_equal_work(folder: Path, texts: Sequence[str]) -> Iterator[str]:
    """The texts, cut to one segment each, whose translations run to the last position."""
    spec = read_hub_model(LocalRepository(folder)).text
    model = sentencepiece.SentencePieceProcessor(model_proto=(folder / "source.spm").read_bytes())
    framing = sum(map(len, spec.source_framing(spec.source_languages[0], spec.target_languages[0])))
    for text in texts:
        cut = model.decode(model.encode(text, out_type=str)[: spec.max_source_length - framing])
        length = len(model.encode(cut)) + framing
        if length <= spec.max_source_length and spec.output_cap(length) == spec.max_target_length:
            yield cut


def _write_input(folder: Path, texts: Sequence[str]) -> None:
    (folder / INPUT).write_text("".join(f"{text}\n" for text in texts), "utf-8")


def _write_tokenizer(folder: Path, words: list[str]) -> None:
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(words[:_SOURCE_WORDS]),
        model_writer=(pieces := io.BytesIO()),
        model_type="word",
        vocab_size=_SOURCE_WORDS + 3,
        use_all_vocab=True,
        minloglevel=2,
    )
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes(pieces.getvalue())
    table = ["</s>", "<unk>", *(f"▁{word}" for word in words), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(table)}))
    stated = {"tokenizer_class": "MarianTokenizer", "source_lang": "en", "target_lang": "de"}
    (folder / "tokenizer_config.json").write_text(json.dumps(stated))


def main() -> None:
    """Write the model that the command line describes."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("lines", type=int, metavar="LINES", nargs="?", default=256)
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--firefox", action="store_true")
    shape.add_argument("--tokenizer", metavar="MODEL")
    parser.add_argument("--input", "-i", type=Path, metavar="FILE")
    given = parser.parse_args()
    if bool(given.tokenizer) != bool(given.input):
        parser.error("give both --tokenizer and --input, or neither")
    if given.tokenizer:
        (texts,) = read_parallel([given.input], "utf-8")
        write_with_tokenizer(given.folder, given.tokenizer, texts, given.lines)
    elif given.firefox:
        write_random_firefox(given.folder, given.lines)
    else:
        write_random_model(given.folder, given.lines)


if __name__ == "__main__":
    try:
        main()
    except SampanError as error:
        sys.exit(str(error))
