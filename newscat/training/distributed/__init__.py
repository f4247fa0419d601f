"""Training tasks that run on Dask workers."""
