import json
import shutil

import onnx
import pytest
import safetensors.numpy

from sampan.infer import SampanError, Translator
from sampan.models import export


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_bundle_is_valid_onnx_and_the_same_every_time(checkpoint, tmp_path, precision):
    for name in "ab":
        export(checkpoint, tmp_path / name, precision=precision)
    for path in (tmp_path / "a").iterdir():
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
    for name in ("encoder", "decoder", "state"):
        onnx.checker.check_model(tmp_path / "a" / f"{name}.onnx")
        model = onnx.load(tmp_path / "a" / f"{name}.onnx", load_external_data=False)
        assert (model.ir_version, model.opset_import[0].version) == (12, 24)
        assert "Shape" not in {node.op_type for node in model.graph.node}


def test_a_bundle_can_be_moved(bundle, tmp_path):
    moved = shutil.copytree(bundle, tmp_path / "另一个 folder")
    assert Translator(moved).translate(["abc"]) == Translator(bundle).translate(["abc"])


def test_an_export_into_the_current_folder_keeps_it(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(checkpoint, ".")
    assert Translator(".").translate(["abc"])[0].text


def test_an_export_overwrites_nothing(checkpoint, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SampanError, match="already exists"):
        export(checkpoint, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def drop_tensor(folder):
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors")
    del tensors["output.bias"]
    safetensors.numpy.save_file(tensors, folder / "weights.safetensors")


def change_config(folder, change):
    config = json.loads((folder / "checkpoint.json").read_text())
    change(config)
    (folder / "checkpoint.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor, "lack tensor output.bias"),
        (lambda f: (f / "weights.safetensors").write_bytes(b"junk"), "safetensors is missing or"),
        (lambda f: (f / "letters.spm").write_bytes(b"junk"), "letters.spm is missing or damaged"),
        (lambda f: (f / "letters.spm").unlink(), "letters.spm is missing"),
        (lambda f: change_config(f, lambda c: c.update(format=2)), "Upgrade Sampan"),
        (lambda f: change_config(f, lambda c: c["network"].update(width=64)), "config makes it"),
        (
            lambda f: change_config(f, lambda c: c["text"]["source_tokenizer"].update(file="../x")),
            "checkpoint.json is missing or damaged",
        ),
    ],
)
def test_a_damaged_checkpoint_leaves_no_bundle(checkpoint, tmp_path, damage, message):
    damage(shutil.copytree(checkpoint, tmp_path / "model"))
    with pytest.raises(SampanError, match=message):
        export(tmp_path / "model", tmp_path / "bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
