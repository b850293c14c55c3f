"""Between text and token ids: tokenizers, languages and over-long lines."""
