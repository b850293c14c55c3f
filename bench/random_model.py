"""A network of OPUS-MT's size with random weights, and input on which every engine works alike.

    python -m sampan.bench.random_model DIR [LINES]

DIR becomes a hub model's folder, and DIR/input.txt holds the lines. Each has 24 tokens. The end
token never wins, and the table of positions stops every translation at 47.
"""

import io
import json
import random
import sys
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers

from sampan.bench.speed.transformers_peer import silence_transformers
from sampan.export.bundle import new_folder
from sampan.infer import SampanError

INPUT = "input.txt"
OPUS_MT = {"vocab_size": 65001, "d_model": 512, "layers": 6, "attention_heads": 8, "ffn_dim": 2048}

_POSITIONS, _SOURCE_WORDS = 48, 500


def write_random_model(folder: Path, lines: int, sizes: dict[str, int] = OPUS_MT) -> list[str]:
    """Write the model and its input into a new folder, and return the input's lines."""
    with new_folder(folder) as partial:
        return _write(partial, lines, sizes)


def _write(folder: Path, lines: int, sizes: dict[str, int]) -> list[str]:
    silence_transformers()
    words = [f"w{index}" for index in range(sizes["vocab_size"] - 3)]
    _write_tokenizer(folder, words)
    pad = sizes["vocab_size"] - 1
    settings: dict[str, Any] = {
        f"{stack}_{name}": sizes[name]
        for stack in ("encoder", "decoder")
        for name in ("layers", "attention_heads", "ffn_dim")
    }
    settings |= {
        "vocab_size": sizes["vocab_size"],
        "d_model": sizes["d_model"],
        "activation_function": "swish",
        "scale_embedding": True,
        "max_position_embeddings": _POSITIONS,
        "pad_token_id": pad,
        "decoder_start_token_id": pad,
    }
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig(**settings))
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at 0, and an export would leave some out
            torch.nn.init.normal_(parameter, std=0.02)
    model.get_buffer("final_logits_bias")[0, :2] = -1000  # the end and the unknown token
    model.save_pretrained(folder)

    chance, count = random.Random(0), _POSITIONS // 2 - 1
    texts = [" ".join(chance.choices(words[:_SOURCE_WORDS], k=count)) for _ in range(lines)]
    (folder / INPUT).write_text("".join(f"{text}\n" for text in texts))
    return texts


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


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        write_random_model(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 256)
    except (SampanError, ValueError) as error:
        sys.exit(str(error))
