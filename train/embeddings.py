"""Start an embedding from a word2vec or GloVe text file."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sampan.infer.engine.backend import Floats
from sampan.infer.errors import SampanError
from sampan.train.corpus import read_lines

log = logging.getLogger(__name__)


def load_embeddings(
    path: Path, embedding: nn.Embedding, pieces: Sequence[str], counts: Sequence[int]
) -> None:
    """Fill an embedding from a file. `counts` has each piece's count in the training text."""
    ids = defaultdict(list)
    for token, piece in enumerate(pieces):
        ids[piece.removeprefix("▁")].append(token)
    vectors = _read_vectors(path, set(ids), embedding.embedding_dim)
    found = {token: vector for word, vector in vectors.items() for token in ids[word]}
    table = torch.from_numpy(np.array(list(found.values())))
    if not table.any():
        raise SampanError(
            f"{path} has no vector for any token of the vocabulary. Is it this side's?"
        )
    # Scaled like the random rows beside them, which the learning rate suits.
    table *= embedding.weight.detach().std() / table.square().mean().sqrt()
    embedding.weight.data[list(found)] = table
    covered = sum(counts[token] for token in found) / sum(counts)
    log.info(
        f"{path} covers {len(found):,} of {len(pieces):,} tokens "
        f"({len(found) / len(pieces):.1%}), and {covered:.1%} of the training text."
    )


def _read_vectors(path: Path, wanted: set[str], width: int) -> dict[str, Floats]:
    vectors: dict[str, Floats] = {}
    for number, line in enumerate(read_lines(path), 1):
        word, _, rest = line.replace("\t", " ").partition(" ")
        is_header = number == 1 and word.isdigit() and rest.strip().isdigit()
        if is_header or not word or word not in wanted or word in vectors:
            continue
        try:
            vector = np.array(rest.split(), np.float32)
        except ValueError as error:
            raise SampanError(f"{path}, line {number}: not a word and its numbers.") from error
        if len(vector) != width or not np.isfinite(vector).all():
            raise SampanError(
                f"{path}, line {number}: {len(vector)} numbers, where the network's embedding "
                f"needs {width} finite ones. Set `network.width` to the vectors' size."
            )
        vectors[word] = vector
    return vectors
