"""Small models with random weights, written by CTranslate2's own specs and serialiser."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec, model_spec

from tests.support.hub_models import spm_file

WIDTH, INNER = 32, 48
_SPECIALS = ["<unk>", "<blank>", "<s>", "</s>"]


def pieces(model):
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return sorted(processor.id_to_piece(i) for i in range(3, len(processor)))


def interleaved_sinusoids(length=5000):
    angles = np.outer(np.arange(length), 10000 ** -(np.arange(0, WIDTH, 2) / WIDTH))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(length, WIDTH)


def random_spec(source, target, *, tied, table=True, attention_biases=True, **options):
    """A spec for these vocabularies. Where they are one list, a tied model has one embedding."""
    spec, chance = TransformerSpec.from_config((2, 2), 4, **options), np.random.default_rng(0)

    def normal(*shape, mean=0.0):
        return chance.normal(mean, 0.25, shape).astype(np.float32)

    def fill(layer, outputs, inputs, bias=True):
        layer.weight = normal(outputs, inputs)
        if bias:
            layer.bias = normal(outputs) / 4

    def fill_the_rest(owner, name, value):
        name = name.rpartition("/")[2]
        if value is None:
            setattr(owner, name, normal(WIDTH, mean=float(name == "gamma")))

    for stack in (spec.encoder, spec.decoder):
        if table and hasattr(stack, "position_encodings"):
            stack.position_encodings.encodings = interleaved_sinusoids().astype(np.float32)
        for layer in stack.layer:
            for block, sizes in [("self_attention", (3, 1)), ("attention", (1, 2, 1))]:
                if hasattr(layer, block):
                    for linear, size in zip(getattr(layer, block).linear, sizes, strict=True):
                        fill(linear, size * WIDTH, WIDTH, attention_biases)
            fill(layer.ffn.linear_0, INNER, WIDTH)
            fill(layer.ffn.linear_1, WIDTH, INNER)
            if hasattr(layer.ffn, "linear_0_noact"):
                fill(layer.ffn.linear_0_noact, INNER, WIDTH)
    fill(spec.decoder.projection, len(target), WIDTH)
    written = spec.decoder.projection.weight.copy() if tied else normal(len(target), WIDTH)
    spec.decoder.embeddings.weight = written
    is_shared = tied and source == target
    spec.encoder.embeddings[0].weight = written.copy() if is_shared else normal(len(source), WIDTH)
    model_spec.visit_spec(spec, fill_the_rest)
    for layer in spec.decoder.layer:  # or a tied model would only repeat its last token
        layer.ffn.linear_1.weight *= 3
        layer.attention.linear[2].weight *= 2
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    return spec


def save(spec, folder, quantization=None):
    folder.mkdir(parents=True, exist_ok=True)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def quickmt(folder, quantization=None, change=lambda spec: None, tied=True, **options):
    """A folder as quickmt publishes it, with two tokenizers."""
    models = {"src.spm.model": spm_file(110), "tgt.spm.model": spm_file(95)}
    vocabularies = ([*_SPECIALS, *pieces(model)] for model in models.values())
    change(spec := random_spec(*vocabularies, tied=tied, **options))
    save(spec, folder, quantization)
    for name, model in models.items():
        (folder / name).write_bytes(model)
    return spec


def argos(folder, quantization="int8", metadata=(), tokens=(), tied=True, **options):
    """The folder of an Argos package, with one tokenizer."""
    vocabulary = [*_SPECIALS, *pieces(spm_file(110)), *tokens]
    spec = random_spec(vocabulary, vocabulary, tied=tied, **options)
    save(spec, folder / "model", quantization)
    (folder / "sentencepiece.model").write_bytes(spm_file(110))
    stated = {"package_version": "1.9", "from_code": "en", "to_code": "de", **dict(metadata)}
    (folder / "metadata.json").write_text(json.dumps(stated))
    return spec


def zipped(folder, method=zipfile.ZIP_DEFLATED):
    """An `.argosmodel` file beside the folder."""
    with zipfile.ZipFile(path := Path(f"{folder}.argosmodel"), "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder.parent))
    return path


def rewrite_as_older(spec, folder, version, **flags):
    """Rewrite a saved pre-norm model in an older binary version, with the revision of its time."""
    stored = spec.variables()
    kept = {
        name: stored.get(v, v) if version < 3 and isinstance(v, str) else v
        for name, v in stored.items()
    }
    kept = {name.replace("embeddings_0", "embeddings"): value for name, value in kept.items()}
    aliases = {
        name: value.replace("embeddings_0", "embeddings")
        for name, value in kept.items()
        if isinstance(value, str)
    }
    arrays = {name: value.numpy() for name, value in kept.items() if name not in aliases}
    arrays = {name: array for name, array in arrays.items() if array.ndim or "_scale" in name}
    arrays |= {name: np.int8(value) for name, value in ({"num_heads": 4} | flags).items()}

    def text(name):
        return struct.pack("<H", len(name) + 1) + name.encode() + b"\0"

    content = (
        struct.pack("<I", version) + text("TransformerSpec") + struct.pack("<II", 3, len(arrays))
    )
    for name, array in arrays.items():
        kind = ["float32", "int8", "int16"].index(array.dtype.name)
        sizes = (kind, array.nbytes) if version >= 4 else (array.itemsize, array.size)
        content += text(name) + struct.pack(f"<B{array.ndim}IBI", array.ndim, *array.shape, *sizes)
        content += array.tobytes()
    if version >= 3:
        content += struct.pack("<I", len(aliases))
        content += b"".join(text(alias) + text(name) for alias, name in aliases.items())
    (folder / "model.bin").write_bytes(content)
    (folder / "config.json").unlink()
    for path in folder.glob("*_vocabulary.json"):
        lines = "".join(f"{token}\n" for token in json.loads(path.read_bytes()))
        path.with_suffix(".txt").write_bytes(lines.encode())
        path.unlink()
