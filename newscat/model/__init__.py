"""Counts, weights, verdicts and the model file. `file` and `options` are light to import."""
