import numpy as np

from sampan.infer.engine.backend import Rows

BEAM_SIZE, POSITION = 4, 9  # no compaction falls on this step


def full_beams(sentences, position):
    owners, ranks = np.divmod(np.arange(sentences * BEAM_SIZE), BEAM_SIZE)
    parents = owners * BEAM_SIZE + ranks // 2 if position else owners
    return Rows(ranks + 10, parents, owners, ranks, position)


def test_encoder(benchmark, translator, sources):
    decoder = benchmark(translator.backend.encode, sources, BEAM_SIZE)
    assert np.isfinite(decoder.step(full_beams(len(sources), 0), 1)[0]).all()


def test_step(benchmark, translator, sources):
    def reach_position():
        decoder = translator.backend.encode(sources, BEAM_SIZE)
        for position in range(POSITION):
            decoder.step(full_beams(len(sources), position), BEAM_SIZE + 1)
        return (decoder, full_beams(len(sources), POSITION)), {}

    def step(decoder, rows):
        return decoder.step(rows, BEAM_SIZE + 1)

    log_probs = benchmark.pedantic(step, setup=reach_position, rounds=10).log_probs
    assert log_probs.shape == (len(sources) * BEAM_SIZE, BEAM_SIZE + 1)
