"""Build the ONNX graphs from the weights, node by node."""
