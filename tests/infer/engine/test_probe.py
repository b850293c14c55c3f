"""The probe passes where the arithmetic is right, and fails on each thing that it covers."""

import numpy as np
import pytest

from sampan.infer import Options
from sampan.infer.bundle import PROBE
from sampan.infer.engine import probe, runtime
from sampan.infer.engine.probe import TOLERANCE, probe_error, read_probe
from sampan.models import load
from sampan.models.loading import bundle_for
from tests.support.rounding import really_round

# Each spoils an input, as a kernel that misread it would.
FAULTS = {
    "padding": ("grid", lambda grid: np.maximum(grid, 0)),
    "reordering": ("parents", np.sort),
    "appending": ("fill", lambda fill: fill + 1),
    "compacting slots": ("old_slots", lambda slots: slots - 1),
    "dropping a sentence": ("kept", lambda kept: np.arange(len(kept))),
}


def error(model, precision, **languages):
    options = {"device": "cpu", "precision": precision, **languages}
    folder = bundle_for(model, Options(**options))
    return lambda: probe_error(load(folder, **options).backend, read_probe(folder / PROBE))


@pytest.mark.parametrize("precision", TOLERANCE)
def test_the_cpu_repeats_the_probe_of_every_architecture(architecture, precision):
    assert (
        error(architecture.folder, precision, **architecture.languages)()
        < TOLERANCE[precision] / 10
    )


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("architecture", ["t5"], indirect=True)
def test_it_reaches_long_sources_and_large_pools(architecture, monkeypatch, precision):
    measure = error(architecture.folder, precision, **architecture.languages)
    run, fed = runtime.Binding.run, []
    monkeypatch.setattr(
        runtime.Binding, "run", lambda *arguments: fed.append(arguments[1]) or run(*arguments)
    )
    measure()
    assert fed[0]["lengths"].max() > 64
    assert max(inputs.get("old_slots", 0) for inputs in fed) > 256
    assert fed[-1]["own_slots"].max() > 256


def test_real_rounding_stays_well_within_the_tolerance(monkeypatch, cache):
    monkeypatch.setattr(probe, "_BEAM_SIZES", (4, 2, 4))  # the evaluator is slow
    measure = error("zh-en-tiny", "fp16")
    really_round(monkeypatch)
    assert 0 < measure() < TOLERANCE["fp16"] / 10


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_it(monkeypatch, fault):
    (name, spoil), run, measure = FAULTS[fault], runtime.Binding.run, error("zh-en-tiny", "fp16")

    def faulty(self, integers, state):
        return run(
            self, integers | {key: spoil(integers[key]) for key in integers.keys() & {name}}, state
        )

    monkeypatch.setattr(runtime.Binding, "run", faulty)
    assert measure() > TOLERANCE["fp16"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda found: found._replace(log_probs=found.log_probs * np.nan),
        lambda found: found._replace(ids=found.ids + 1),
        lambda found: found._replace(attention=np.roll(found.attention, 1, axis=1)),
    ],
    ids=["no numbers", "wrong tokens", "wrong attention"],
)
def test_so_does_any_wrong_part_of_an_answer(monkeypatch, spoil):
    step, measure = runtime.OnnxDecoder.step, error("zh-en-tiny", "fp16")
    monkeypatch.setattr(runtime.OnnxDecoder, "step", lambda *arguments: spoil(step(*arguments)))
    assert measure() > TOLERANCE["fp16"]
