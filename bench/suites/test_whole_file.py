import pytest

from sampan.bench.standalone import search_standalone
from sampan.infer.engine.session import Session
from sampan.models import export


@pytest.mark.parametrize("prune", [True, False], ids=["pruned", "unpruned"])
def test_whole_file(benchmark, translator, lines, prune):
    results = benchmark.pedantic(translator.translate, [lines], {"prune": prune}, rounds=3)
    assert [bool(result.text) for result in results] == [True] * len(lines)


def test_whole_file_standalone(benchmark, codec, lines, tmp_path):
    export("zh-en-tiny", tmp_path, standalone=True)
    session = Session(tmp_path / "translator.onnx").inner

    def translate():
        found = search_standalone(session, [codec.encode(line)[0] for line in lines])
        return [codec.decode(ids) for ids, _ in found]

    assert list(map(bool, benchmark.pedantic(translate, rounds=3))) == [True] * len(lines)
