import subprocess
import sys

import pytest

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


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux does")
def test_onnxruntime_running_out_of_memory_loses_no_line(tmp_path):
    export(random_checkpoint(tmp_path / "model", vocabulary=40_000), tmp_path / "bundle")
    command = [sys.executable, "-P", "-c", UNDER_A_LIMIT, tmp_path / "bundle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Going on with halves" in result.stderr
