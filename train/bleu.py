"""BLEU, with the tokenizer that the target language needs. It picks a run's best epoch."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from sampan.infer.writing.languages import is_unspaced, plain_code

_WITHOUT_WORD_SPACES = ("th", "lo", "km", "my", "bo")


def bleu_tokenizer(language: str) -> str:
    """The name of sacrebleu's tokenizer for a language."""
    if is_unspaced(language):
        return "char" if plain_code(language) == "ja" else "zh"
    return "char" if plain_code(language) in _WITHOUT_WORD_SPACES else "13a"


def bleu(
    translations: Sequence[str], references: Sequence[str], language: str, lowercase: bool = False
) -> float:
    """Corpus BLEU against one reference for each line."""
    metric = BLEU(lowercase=lowercase, tokenize=bleu_tokenizer(language), force=True)
    return float(metric.corpus_score(translations, [references]).score)
