"""A name to a ready bundle: shipped checkpoints, the Hugging Face hub, and the cache."""

from sampan.models.loading import export, load

__all__ = ["export", "load"]
