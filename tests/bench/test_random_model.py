import json

from safetensors.numpy import load_file

from sampan.bench.random_model import NEVER_A_TARGET, write_random_firefox, write_with_tokenizer
from sampan.bench.speed import runs, selection
from sampan.bench.speed.selection import BenchmarkPlan
from sampan.infer import Options
from sampan.models import load
from tests.bench.test_gpu_check import SMALL
from tests.support.marian_models import TINY


def test_firefoxs_shape_gives_both_engines_equal_work(tmp_path):
    lines = write_random_firefox(tmp_path, 20, TINY | {"dim-vocabs": [2000, 2000], "dim-emb": 384})
    assert (tmp_path / "input.txt").read_text().splitlines() == lines
    with load(tmp_path, device="cpu", raw=True) as translator:
        assert [len(*translator.codec.encode(line)) for line in lines] == [24] * 20
        assert [len(result.text.split()) for result in translator.translate(lines)] == [23] * 20

    options = Options(device="cpu", threads=2, beam_size=1)
    plan = BenchmarkPlan(beam_sizes=[], precisions=["int8"])
    ours, theirs = (row.engine for row in selection.entries(str(tmp_path), options, plan, True))
    theirs = selection.prepared(theirs, selection.prepared(ours).bundle)
    measured = runs.throughput(theirs, lines)
    assert (theirs.library, theirs.workers) == ("fxtranslate", 2)
    assert [len(text.split()) for text in measured.texts] == [23] * 20
    assert measured.target_tokens == 23 * 20


def test_a_published_tokenizer_gives_equal_work_and_no_source_only_piece(data, tmp_path):
    texts = ["你好。", *(data / "ntrex" / "news.zh").read_text().splitlines()]
    tokenizer = str(data / "hub-files" / "opus-mt-zh-en")
    lines = write_with_tokenizer(tmp_path, tokenizer, texts, 20, SMALL)
    assert (tmp_path / "input.txt").read_text().splitlines() == lines

    with load(tmp_path, device="cpu", threads=1, prune=False, beam_size=1) as translator:
        requests = [translator.codec.request(*translator.codec.encode(line)) for line in lines]
        found = translator.scheduler.submit(requests, translator.options).result()
    assert [len(best.tokens) for best in found] == [47] * 20

    table = json.loads((tmp_path / "vocab.json").read_text())
    (bias,) = load_file(tmp_path / "model.safetensors")["final_logits_bias"]
    assert (bias == NEVER_A_TARGET).sum() == 25238
    assert [bias[table[piece]] for piece in ("▁the", "Q", "我们")] == [0, 0, NEVER_A_TARGET]
