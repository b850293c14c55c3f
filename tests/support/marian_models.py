"""Tiny models in Marian's own files, with random weights."""

import gzip

import numpy as np

from sampan.bench import marian_files
from sampan.bench.marian_files import FIRST_WORD, OUTPUT_BIAS

SOURCE_PIECES = ["▁", *"abcdefghijklmnopqrstuvwxyz.,?!"] + [f"▁w{index}" for index in range(31)]
TARGET_PIECES = [f"▁t{index}" for index in range(38)]  # where there are two vocabularies
TINY = marian_files.BASE_MEMORY | {
    "dim-emb": 64,
    "enc-depth": 2,
    "dec-depth": 2,
    "transformer-dim-ffn": 64,
    "transformer-heads": 4,
}
TWO_VOCABULARIES = {"tied-embeddings-all": False, "tied-embeddings": True}
SELF_ATTENTION = {"transformer-decoder-autoreg": "self-attention"}


def tiny_tensors(changes=None, seed=0):
    """The content of an .npz. The model writes no byte."""
    options = TINY | (changes or {})
    target = SOURCE_PIECES if _has_one_vocabulary(options) else TARGET_PIECES
    options["dim-vocabs"] = [FIRST_WORD + len(SOURCE_PIECES), FIRST_WORD + len(target)]
    tensors = marian_files.random_tensors(options, spread=0.2, seed=seed)
    if OUTPUT_BIAS in tensors:
        tensors[OUTPUT_BIAS][0, 1:FIRST_WORD] = -30
    return tensors


def write_marian(folder, form="bin", pair="zhen", changes=None, gzipped=False, seed=0):
    """Write a model under Firefox's names, and return the folder.

    `form` is "bin" or "npz". `changes` are Marian's options, such as `TWO_VOCABULARIES`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    tensors = tiny_tensors(changes, seed)
    if form == "npz":
        np.savez(weights := folder / f"model.{pair}.npz", **tensors)
    else:
        marian_files.write_int8(tensors, weights := folder / f"model.{pair}.intgemm.alphas.bin")

    vocabularies = {"srcvocab": SOURCE_PIECES, "trgvocab": TARGET_PIECES}
    if _has_one_vocabulary(TINY | (changes or {})):
        vocabularies = {"vocab": SOURCE_PIECES}
    paths = [weights]
    for name, pieces in vocabularies.items():
        paths.append(folder / f"{name}.{pair}.spm")
        paths[-1].write_bytes(marian_files.made_up_vocabulary(pieces))
    for path in paths if gzipped else ():
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1, mtime=0))
        path.unlink()
    return folder


def _has_one_vocabulary(options):
    return options["tied-embeddings-all"] or options.get("tied-embeddings-src")
