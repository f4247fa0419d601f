"""Dask clients, task graphs and bulk scoring."""
