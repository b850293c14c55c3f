"""Finding the spans of a text: what the model must not translate, or cannot read."""
