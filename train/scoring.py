"""Corpus BLEU, with the tokenizer that the target language needs."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from sampan.infer.text.languages import is_unspaced


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    metric = BLEU(tokenize="char" if is_unspaced(language) else "13a", force=True)
    return float(metric.corpus_score(translations, [references]).score)
