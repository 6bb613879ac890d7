"""The life of one call: ask, read the answer, run. Written once, for sync and async."""
