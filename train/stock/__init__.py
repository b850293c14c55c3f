"""Write a checkpoint from a model that was built of PyTorch's stock modules."""

from sampan.train.stock.checkpoint import write_checkpoint
from sampan.train.stock.modules import AdditiveAttention, DotAttention
from sampan.train.stock.vocabulary import Vocabulary

__all__ = ["AdditiveAttention", "DotAttention", "Vocabulary", "write_checkpoint"]
