import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from sampan.infer.engine.driver import has_gpu
from sampan.models import export, firefox
from tests.support import null_gpu as null_gpu_module
from tests.support.architectures import ARCHITECTURES
from tests.support.checkpoints import random_checkpoint
from tests.support.mock_registry import MockRegistry

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# No test may ask Mozilla: neither a command that it starts, nor this process without the variable.
os.environ[firefox.REGISTRY_VARIABLE] = firefox.MOZILLA_REGISTRY = "file:///no-registry/models.json"
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
# For torch. The models are tiny, and OpenMP threads that wait for a busy core are very slow.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request, _architectures, tmp_path_factory):
    if request.param not in _architectures:
        folder = tmp_path_factory.mktemp(request.param)
        languages = ARCHITECTURES[request.param](folder)
        _architectures[request.param] = SimpleNamespace(folder=folder, languages=languages)
    return _architectures[request.param]


@pytest.fixture(scope="session")
def _architectures():
    return {}


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMPAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("SAMPAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def registry(cache, monkeypatch):
    """A registry of Firefox's models that lists nothing yet, and an empty cache."""
    with MockRegistry() as server:
        monkeypatch.setenv(firefox.REGISTRY_VARIABLE, server.url)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(variable, "127.0.0.1")
        yield server


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def bundle(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    export(checkpoint, folder, precision="fp32")
    return folder


@pytest.fixture(scope="session")
def null_gpu(tmp_path_factory):
    if reason := null_gpu_module.obstacle():
        pytest.skip(f"the null GPU {reason}")
    return null_gpu_module.NullGpu(tmp_path_factory.mktemp("null-gpu"))


@pytest.fixture(scope="session")
def data():
    if "SAMPAN_DATA" not in os.environ:
        pytest.skip("SAMPAN_DATA does not name a folder of corpora")
    return Path(os.environ["SAMPAN_DATA"])


@pytest.fixture
def letters_are_words(monkeypatch):
    """Give a lone letter to the model, which Sampan would copy as the label of a choice."""
    monkeypatch.setattr("sampan.infer.text.spans.literals.names_something", lambda *_: False)
