"""fp16 bundles with the shapes of published models. Their weights are holes in a sparse file."""

import os
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from sampan.export.bundle import write_bundle
from sampan.export.checkpoint import read_checkpoint
from sampan.export.description import Transformer
from sampan.export.graphs.builder import WeightFile
from sampan.export.model import Head, Weights
from sampan.export.tensors import StoredTensor
from sampan.infer.bundle import Origin
from sampan.infer.engine import probe

# Vocabulary, width, feed-forward, layers of each stack, place of the norm, activation.
SHAPES = {
    "opus-mt": (65001, 512, 2048, 6, "post", "silu"),
    "m2m100-418m": (128112, 1024, 4096, 12, "pre", "relu"),
    "nllb-1.3b": (256206, 1024, 8192, 24, "pre", "relu"),
}


class _Holes:
    def __init__(self, file):
        self.file, self.tell = file, file.tell

    def write(self, data):
        self.file.truncate(self.file.seek(memoryview(data).nbytes, os.SEEK_CUR))


def write_shape(name, checkpoint, folder):
    """`checkpoint` lends its tokenizer."""
    vocabulary, width, feed_forward, layers, norm_place, activation = SHAPES[name]
    network = Transformer(
        source_vocabulary=vocabulary,
        target_vocabulary=vocabulary,
        width=width,
        heads=width // 64,
        head_width=64,
        feed_forward=feed_forward,
        encoder_layers=layers,
        decoder_layers=layers,
        norm_place=norm_place,
        activation=activation,
        tied_output=True,
        embedding_scale=width**0.5,
    )
    shapes = network.weight_shapes()
    tensors = {
        name: StoredTensor(shape, lambda shape=shape: np.broadcast_to(np.float32(0.5), shape))
        for name, shape in shapes.items()
    }
    names = {name: name for name in shapes} | {
        "encoder.embedding.weight": "decoder.embedding.weight"
    }
    del tensors["encoder.embedding.weight"]
    small = read_checkpoint(checkpoint)
    text = structs.replace(small.text, max_source_length=256, length_ratio=3.0)
    model = replace(
        small,
        network=network,
        text=text,
        open_weights=lambda: Weights(network, tensors, names),
        alignment_heads=[Head(*divmod(index, 2)) for index in range(8)],
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sampan.export.graphs.networks.WeightFile", lambda file: WeightFile(_Holes(file))
        )
        patch.setattr(probe, "TOLERANCE", {})  # no probe
        patch.setattr("sampan.export.bundle.calibrate", lambda model, *_: model)
        write_bundle(model, folder, "fp16", Origin(name))
    return folder
