"""The `sampan` command: parse, call, print."""

import gc

# A window's many objects form no cycles, and Python's default of 700 cost a tenth of the host's
# time. It is set before the imports, which it also slows.
gc.set_threshold(50_000)
