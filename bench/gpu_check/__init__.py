"""`make gpu-check`: all that needs a GPU, in one report."""
