"""The PyTorch side: networks, corpora, recipes and the training loop."""
