"""A model for the tests of jobs."""


class Model:
    """Loses every number that ends in 7, which gives the report something to list."""

    def __init__(self, stop_at=None):
        self.seen, self.stop_at = [], stop_at

    def __call__(self, text):
        if text == self.stop_at:
            raise KeyboardInterrupt
        self.seen.append(text)
        return text.upper().removesuffix("7")
