"""The three thin ways in: middleware, node and wrapper."""
