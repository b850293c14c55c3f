import pytest


@pytest.fixture(autouse=True)
def _short_texts(letters_are_words):
    """The texts of these tests are often one letter."""
