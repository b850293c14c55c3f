"""One ONNX file with the whole search inside, and what another language needs beside it."""
