"""Every benchmark runs zh-en-tiny on one thread. `make bench` times them."""

import pytest
import torch

from sampan.bench.samples import zh_en_sample
from sampan.models import load
from sampan.models.names import require_checkpoint
from sampan.train.eager import load_eager

MODEL = "zh-en-tiny"


@pytest.fixture(scope="session")
def lines(request):
    sources, _ = zh_en_sample()
    return sources if request.config.getoption("benchmark_enable") else sources[:64]


@pytest.fixture(scope="session", params=["int8", "fp32", "eager"])
def translator(request, tmp_path_factory):
    torch.set_num_threads(1)
    options = {"device": "cpu", "threads": 1, "raw": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMPAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        if request.param == "eager":
            opened = load_eager(require_checkpoint(MODEL), **options)
        else:
            opened = load(MODEL, precision=request.param, **options)
    with opened:
        yield opened


@pytest.fixture(scope="session")
def codec():
    with load_eager(require_checkpoint(MODEL)) as opened:
        return opened.codec


@pytest.fixture(scope="session")
def sources(codec, lines):
    """One batch."""
    return [codec.encode(line)[0] for line in lines[:64]]
