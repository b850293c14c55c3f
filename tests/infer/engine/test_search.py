import itertools

import numpy as np
import pytest

from sampan.infer import SampanError, SearchOptions
from sampan.infer.engine.backend import Prediction
from sampan.infer.engine.pruning import Pruner
from sampan.infer.engine.search import Framing, Search, beam_search

END, START = 0, 99
FRAMING = Framing(START, END)


class FakeModel:
    """Its distribution is a fixed random function of the source and the whole prefix."""

    def __init__(self, vocabulary_size, sharpness=1.5):
        self.vocabulary_size, self.sharpness = vocabulary_size, sharpness
        self.steps = []

    def log_probs(self, source, prefix):
        logits = np.random.default_rng([*source, *prefix, 1]).normal(size=self.vocabulary_size)
        logits *= self.sharpness
        return (logits - np.logaddexp.reduce(logits)).astype(np.float32)

    def encode(self, sources, beam_size):
        self.sources, self.prefixes = sources, [()] * len(sources)
        return self

    def step(self, rows, k):
        self.steps.append(rows)
        self.prefixes = [
            (*self.prefixes[p], t) for p, t in zip(rows.parents, rows.tokens, strict=True)
        ]
        table = np.array(
            [
                self.log_probs(self.sources[sentence], prefix)
                for sentence, prefix in zip(rows.sentences, self.prefixes, strict=True)
            ]
        )
        ids = np.argsort(-table)[:, :k]
        attention = np.uint8([[hash(prefix) % 256] for prefix in self.prefixes])
        return Prediction(np.take_along_axis(table, ids, axis=1), ids, attention)

    def force(self, rows, tokens):
        log_probs, ids, attention = self.step(rows, self.vocabulary_size)
        return Prediction(log_probs[ids == tokens[:, None]][:, None], tokens[:, None], attention)

    def total(self, source, tokens, forced=()):
        return sum(
            self.log_probs(source, (START, *forced, *tokens[:index]))[token]
            for index, token in enumerate(tokens)
        )


def search(model, count, cap, framing=FRAMING, **options):
    sources = [[index] for index in range(count)]
    caps = [cap] * count if isinstance(cap, int) else cap
    return beam_search(model, sources, caps, framing, SearchOptions(**{"prune": False} | options))


def written(hypothesis):
    return (*hypothesis.tokens, *([] if hypothesis.capped else [END]))


@pytest.mark.parametrize("forced", [(), (7,)])
@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_a_wide_beam_finds_what_enumeration_finds(penalty, forced):
    model, cap = FakeModel(3), 5
    words = [w for length in range(1, cap + 1) for w in itertools.product((1, 2), repeat=length)]
    outputs = [w if len(w) == cap else (*w, END) for w in words]
    framing = Framing(START, END, forced)

    for index, found in enumerate(
        search(model, 8, cap, framing, beam_size=64, length_penalty=penalty)
    ):
        scores = {
            output: model.total([index], output, forced) / (len(forced) + len(output)) ** penalty
            for output in outputs
        }
        assert written(found) == max(scores, key=scores.get)
        assert found.score == pytest.approx(max(scores.values()), abs=1e-5)


def plain_beam_search(model, source, cap, beam_size):
    """The rule of transformers, a hypothesis at a time."""
    live, finished = [(0.0, ())], []
    while live and len(finished) < beam_size:
        candidates = [
            (total + log_prob, (*tokens, token))
            for total, tokens in live
            for token, log_prob in enumerate(model.log_probs(source, (START, *tokens)))
            if tokens or token != END
        ]
        live = []
        for rank, (total, tokens) in enumerate(sorted(candidates, reverse=True)[: 2 * beam_size]):
            if tokens[-1] != END and len(tokens) < cap:
                live = [*live, (total, tokens)][:beam_size]
            elif rank < beam_size:
                finished.append((total / len(tokens), tokens))
    return max(finished)[1]


@pytest.mark.parametrize("beam_size", [2, 3, 4, 7])
def test_a_narrow_beam_follows_the_rule_with_a_cap_for_each_sentence(beam_size):
    model, caps = FakeModel(6), [1 + index % 11 for index in range(40)]
    results = search(model, 40, caps, beam_size=beam_size)
    assert [written(result) for result in results] == [
        plain_beam_search(model, [index], cap, beam_size) for index, cap in enumerate(caps)
    ]
    assert {result.capped for result in results} == {True, False}


def test_beam_one_is_greedy_and_never_empty():
    model = FakeModel(4)
    for index, found in enumerate(search(model, 30, 9, beam_size=1)):
        tokens = [1 + model.log_probs([index], (START,))[1:].argmax()]
        while tokens[-1] != END and len(tokens) < 9:
            tokens.append(model.log_probs([index], (START, *tokens)).argmax())
        assert written(found) == tuple(tokens)


def test_finished_sentences_leave_the_batch():
    model = FakeModel(50, sharpness=0.1)
    search(model, 3, [1, 2, 4], beam_size=2)
    assert [rows.sentences.tolist() for rows in model.steps] == [
        [0, 1, 2],
        [1, 1, 2, 2],
        [2, 2],
        [2, 2],
    ]


@pytest.mark.parametrize(
    ("beam_size", "margins"),
    [(2, [0, 1]), (4, [0, 1, 1 / 2, 1 / 3]), (8, [0, 1, 1, 2 / 3, 1 / 2])],
)
def test_pruning_keeps_only_rows_within_the_margin_of_their_rank(beam_size, margins):
    model = FakeModel(6)
    search(model, 60, 8, prune=True, beam_size=beam_size)
    second = model.steps[1]
    for index in range(60):
        first = model.log_probs([index], (START,))[1:]
        ranked = np.argsort(-first)[:beam_size]
        close = 1 + ranked[first[ranked] >= first.max() - 1.25 * np.array(margins)]
        assert second.tokens[second.sentences == index].tolist() == close.tolist()
    assert 60 < len(second.tokens) < len(margins) * 60


@pytest.mark.parametrize("prune", [True, False])
def test_pruning_leaves_no_two_hypotheses_with_the_same_last_three_tokens(prune):
    model = FakeModel(3, sharpness=0.5)
    search(model, 30, 12, FRAMING._replace(end=-1), prune=prune)
    prefixes, twins = [()] * 30, 0
    for rows in model.steps:
        prefixes = [(*prefixes[p], t) for p, t in zip(rows.parents, rows.tokens, strict=True)]
        endings = {(s, prefix[-3:]) for s, prefix in zip(rows.sentences, prefixes, strict=True)}
        twins += len(prefixes) - len(endings)
    assert (twins == 0) == prune


@pytest.mark.parametrize(("behind", "kept"), [(-3.9, [True, True]), (-4.1, [True, False])])
def test_a_hypothesis_that_follows_another_goes_if_it_scored_worse_at_that_point(behind, kept):
    pruner, both = Pruner(1, SearchOptions()), np.zeros(2, np.int64)
    for length, tokens in enumerate([(1, 9), (2, 1), (3, 2), (4, 3)], 1):
        sums = np.float32([-min(length, 3), behind if length == 4 else -length])
        parents = both if length == 1 else np.arange(2)
        is_kept = pruner.merge(both, parents, np.array(tokens), sums, length)
    assert is_kept.tolist() == kept  # the first had -3 after 1 2 3, which is -1 a token


def test_scores_that_are_not_finite_are_an_error():
    with pytest.raises(SampanError, match="not finite"), np.errstate(invalid="ignore"):
        search(FakeModel(4, sharpness=np.nan), 1, 5)


@pytest.mark.parametrize("penalty", [-1.0, 0.0, 0.6, 1.0, 2.0, 4.0])
def test_pruning_follows_the_length_penalty(penalty):
    pruned, unpruned = (
        np.mean([len(best.tokens) for best in found])
        for prune in (True, False)
        if (found := search(FakeModel(6), 150, 20, prune=prune, length_penalty=penalty))
    )
    assert pruned == pytest.approx(unpruned, rel=0.1)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_an_abandoned_sentence_ends_at_once_and_changes_no_other(beam_size):
    options, endless = SearchOptions(beam_size=beam_size), FRAMING._replace(end=-1)
    running = Search(FakeModel(6), [[0], [1], [2]], [9] * 3, endless, options)
    running.step()
    running.abandon(range(1))
    running.step()
    assert running.active.tolist() == [1, 2]
    while len(running.active):
        running.step()
    alone = beam_search(FakeModel(6), [[1], [2]], [9] * 2, endless, options)
    np.testing.assert_equal(running.best(range(1, 3)), alone)


@pytest.mark.parametrize("options", [{"beam_size": 1}, {"prune": True}, {"n_best": 4}])
def test_a_hypothesis_has_the_attention_and_the_score_of_its_own_tokens(options):
    model, framing = FakeModel(6), Framing(START, END, (7,))
    found = search(model, 20, 9, framing, **options)
    for hypothesis in (each for best in found for each in (best, *best.runners_up)):
        prefixes = [(START, 7, *hypothesis.tokens[:end]) for end in range(len(hypothesis.tokens))]
        assert hypothesis.attention.tolist() == [[hash(prefix) % 256] for prefix in prefixes]

    ended = {index: best for index, best in enumerate(found) if not best.capped}
    targets = [best.tokens for best in ended.values()]
    sources, caps = [[index] for index in ended], [len(target) + 1 for target in targets]
    scoring = Search(model, sources, caps, framing, SearchOptions(**options), targets=targets)
    while len(scoring.active):
        scoring.step()
    for scored, best in zip(scoring.best(range(len(ended))), ended.values(), strict=True):
        assert (scored.tokens, scored.score) == (best.tokens, pytest.approx(best.score))
