"""Solvers for a head's weights: closed-form, sharded SGD for large data, and L-BFGS for small."""
