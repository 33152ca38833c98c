"""A Dask worker or scheduler in a slot. The archive has this package as _jupyter_condor_dask."""
