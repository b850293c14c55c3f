"""Small models of each hub family, built and saved by transformers itself."""

import io
import json
import random
import re
import shutil
from functools import cache
from typing import NamedTuple

import sentencepiece
import torch
import transformers
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

SENTENCES = [
    "The lamp is on, isn't it?",
    "We leave at 7.",
    "Bring the spare key to the green house before the rain starts again.",
    "雨停了，我们出发吧！",
    "你带伞了吗？",
    "今日は天気がいいですね。",
    "Go",
    "Die Tür ist offen; der Schlüssel liegt <hier/dort>.",
]
BART_SIZES = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "max_position_embeddings": 128,
    "scale_embedding": True,
}


class Family(NamedTuple):
    model: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerBase
    languages: dict  # Sampan's options
    prefix: str = ""  # what a user of transformers puts before the text
    forced: tuple = ()


@cache
def spm_file(size, kind="unigram", **ids):
    chance, words = random.Random(size), " ".join(SENTENCES).split()
    lines = [" ".join(chance.choices(words, k=5)) for _ in range(200)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, "translate English to German: French"]),
        model_writer=model,
        model_type=kind,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **ids,
    )
    return model.getvalue()


def write_table(path, first, models, last=()):
    """Number the pieces in an order that SentencePiece does not share."""
    processors = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in models]
    pieces = {p.id_to_piece(i) for p in processors for i in range(3, len(p))}
    table = {piece: i for i, piece in enumerate([*first, *sorted(pieces), *last])}
    path.write_text(json.dumps(table))
    return table


def randomised(kind, config):
    torch.manual_seed(0)
    model = kind(config).eval()
    with torch.no_grad():
        for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
            if "embed_positions" not in name or tensor.requires_grad:
                # T5 does not scale its scores, so its queries must be small.
                spread = 0.06 if name.endswith(".q.weight") else 0.25
                tensor.normal_(
                    1.0 if re.search(r"norm(_embedding)?\.weight", name) else 0.0, spread
                )
    return model


def marian(folder, separate=False, tied=True, activation="swish", **sizes):
    source, target = spm_file(110), spm_file(95)
    (folder / "source.spm").write_bytes(source)
    (folder / "target.spm").write_bytes(target)
    first, tags = ["</s>", "<unk>"], [">>cmn_Hant<<", ">>cmn_Hans<<"]
    if separate:
        sources = write_table(folder / "vocab.json", first, [source], ["<pad>"])
        targets = write_table(folder / "target_vocab.json", first, [target], ["<pad>"])
    else:
        targets = write_table(folder / "vocab.json", first, [source, target], [*tags, "<pad>"])
        sources = targets
    tokenizer = transformers.MarianTokenizer(
        *(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")),
        target_vocab_file=str(folder / "target_vocab.json") if separate else None,
        separate_vocabs=separate,
        source_lang="eng",
        target_lang="jpn" if separate else "zho",
    )
    settings = {
        "vocab_size": len(sources),
        "decoder_vocab_size": len(targets),
        "share_encoder_decoder_embeddings": not separate,
        "tie_word_embeddings": tied,
        "activation_function": activation,
        "pad_token_id": targets["<pad>"],
        "decoder_start_token_id": targets["<pad>"],
    }
    config = transformers.MarianConfig(**settings | BART_SIZES | sizes)
    model = randomised(transformers.MarianMTModel, config)
    if separate:
        return Family(model, tokenizer, {})
    return Family(model, tokenizer, {"source": "en", "target": "zh"}, ">>cmn_Hans<< ")


def m2m100(folder, **sizes):
    (folder / "sentencepiece.bpe.model").write_bytes(pieces := spm_file(140, "bpe"))
    table = write_table(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>"], [pieces])
    tokenizer = transformers.M2M100Tokenizer(
        str(folder / "vocab.json"),
        str(folder / "sentencepiece.bpe.model"),
        src_lang="ja",
        tgt_lang="zh",
    )
    config = transformers.M2M100Config(**{"vocab_size": len(table) + 108} | BART_SIZES | sizes)
    model = randomised(transformers.M2M100ForConditionalGeneration, config)
    forced = (tokenizer.get_lang_id("zh"),)
    return Family(model, tokenizer, {"source": "ja", "target": "zh"}, forced=forced)


def nllb(folder, legacy=False, **sizes):
    (folder / "sentencepiece.bpe.model").write_bytes(spm_file(140, "bpe"))
    tokenizer = transformers.NllbTokenizer.from_pretrained(
        folder, src_lang="jpn_Jpan", legacy_behaviour=legacy, extra_special_tokens=NLLB_CODES
    )
    config = transformers.M2M100Config(**{"vocab_size": len(tokenizer) + 2} | BART_SIZES | sizes)
    model = randomised(transformers.M2M100ForConditionalGeneration, config)
    forced = (tokenizer.convert_tokens_to_ids("zho_Hant"),)
    return Family(model, tokenizer, {"source": "ja", "target": "zh-Hant"}, forced=forced)


def mbart(folder, **sizes):
    (folder / "sentencepiece.bpe.model").write_bytes(spm_file(110))
    tokenizer = transformers.MBart50Tokenizer.from_pretrained(folder, src_lang="ja_XX")
    settings = {"vocab_size": len(tokenizer), "decoder_start_token_id": 2}
    config = transformers.MBartConfig(**settings | BART_SIZES | sizes)
    model = randomised(transformers.MBartForConditionalGeneration, config)
    forced = (tokenizer.convert_tokens_to_ids("zh_CN"),)
    return Family(model, tokenizer, {"source": "ja", "target": "zh"}, forced=forced)


def t5(folder, kind="relu", tied=True):
    (folder / "spiece.model").write_bytes(spm_file(110, pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    tokenizer = transformers.T5Tokenizer.from_pretrained(
        folder, extra_ids=4, clean_up_tokenization_spaces=True
    )
    prefix = "translate English to German: "
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 3,
        d_model=32,
        d_kv=8,  # not d_model / num_heads
        d_ff=48,
        num_heads=3,
        num_layers=3,
        num_decoder_layers=2,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=16,
        feed_forward_proj=kind,
        tie_word_embeddings=tied,
        decoder_start_token_id=0,
        task_specific_params={
            "summarization": {"prefix": "summarize: "},
            "translation_en_to_fr": {"prefix": "translate English to French: "},
            "translation_en_to_de": {"prefix": prefix, "no_repeat_ngram_size": 1},
            "translation_de_to_fr": {"prefix": "German to French: "},
        },
    )
    model = randomised(transformers.T5ForConditionalGeneration, config)
    if not tied:
        model.lm_head.weight = torch.nn.Parameter(0.25 * torch.randn_like(model.shared.weight))
    return Family(model, tokenizer, {"source": "en", "target": "de"}, prefix)


def saved(build, folder, **options):
    """Build a family, and leave in `folder` only what `save_pretrained` writes."""
    (scratch := folder / "scratch").mkdir(parents=True)
    family = build(scratch, **options)
    family.model.save_pretrained(folder)
    family.tokenizer.save_pretrained(folder)
    shutil.rmtree(scratch)
    return family


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
