"""Token ids in, token ids out: bundles, the runtime, batching and search."""
