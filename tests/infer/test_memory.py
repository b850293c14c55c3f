import subprocess
import sys
from types import SimpleNamespace

import pytest

from sampan.infer import SampanError
from sampan.infer.engine.halving import Halving
from sampan.models import export
from tests.support.checkpoints import random_checkpoint

UNDER_A_LIMIT = """
import resource, sys
from sampan.infer import Translator

translator = Translator(sys.argv[1], device="cpu", threads=1, batch_tokens=1 << 20, raw=True)
(expected,) = translator.translate(["ab"])
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (150 << 20),) * 2)
assert [result.text for result in translator.translate(["ab"] * 300)] == [expected.text] * 300
"""


def test_a_failed_batch_is_halved_and_later_ones_start_smaller():
    seen = SimpleNamespace(sizes=[])

    def search(sources):
        seen.sizes.append(len(sources))
        if len(sources) > 2:
            raise MemoryError
        return [source[0] for source in sources]

    halving, sources = Halving(), [[index] for index in range(8)]
    assert halving.run(search, sources) == halving.run(search, sources) == list(range(8))
    assert seen.sizes == [8, 4] + [2] * 8


def test_one_sentence_that_does_not_fit_is_a_clear_error():
    def search(sources):
        raise MemoryError

    with pytest.raises(SampanError, match="single sentence"):
        Halving().run(search, [[1], [2]])


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux does")
def test_onnxruntime_running_out_of_memory_loses_no_line(tmp_path):
    export(random_checkpoint(tmp_path / "model", vocabulary=40_000), tmp_path / "bundle")
    command = [sys.executable, "-P", "-c", UNDER_A_LIMIT, tmp_path / "bundle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Going on with halves" in result.stderr
