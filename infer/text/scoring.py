"""Scoring: what a model makes of a translation that exists already."""

from itertools import accumulate, pairwise

from sampan.infer.engine.search import UNWRITABLE_LOG_PROB
from sampan.infer.results import Flag, Pair, Translation
from sampan.infer.text.checks.coverage import find_omission
from sampan.infer.text.drafts import mean_score
from sampan.infer.text.rounds import Rounds
from sampan.infer.text.tokens.codec import Codec, SourceIds


def score_pair(pair: Pair, codec: Codec, leg: int, raw: bool) -> Rounds[Translation]:
    """The score that a search would have given the translation, and the model's own doubts.

    Each side is taken whole, as it is written. A pair that is too long is scored in pieces.
    """
    sources, target = codec.encode(pair.source), codec.encode_translation(pair.translation)
    pieces = list(zip(sources, _shares(target, sources), strict=True))
    found = yield [(leg, codec.scoring_request(*piece)) for piece in pieces]
    if not sources:
        return Translation(pair.translation, UNWRITABLE_LOG_PROB if target else None)

    flags = set()
    for (source, tokens), scored in zip(pieces, found, strict=True):
        attention = None if raw else codec.own_attention(scored)
        doubts = {
            Flag.CAPPED: len(scored.tokens) < len(tokens),
            Flag.OMITTED: attention is not None and find_omission(attention),
            Flag.SPLIT: len(pieces) > 1,
            Flag.UNKNOWN: codec.holds_unknown(source, tokens),
            Flag.UNTRANSLATED: not target,
        }
        flags |= {flag for flag, applies in doubts.items() if applies}
    score = mean_score([scored.score for scored in found])
    return Translation(pair.translation, score, tuple(sorted(flags)))


def _shares(target: list[int], sources: list[SourceIds]) -> list[list[int]]:
    """The target's tokens, cut in proportion to the lengths of the source's segments."""
    ends = list(accumulate(map(len, sources)))
    cuts = [0, *(round(len(target) * end / ends[-1]) for end in ends)]
    return [target[start:end] for start, end in pairwise(cuts)]
