"""A Dask cluster whose workers are jobs. Only `Pool.dask` loads it, because it is an extra."""
