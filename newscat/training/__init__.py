"""Training: from a dataset to a calibrated model."""
