"""The modules that both ends of a cluster use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_condor.dask_cluster import relay as relay
    from jupyter_condor.dask_cluster import scheduler as scheduler
else:  # The archive has them in this package.
    from . import relay, scheduler  # noqa: F401
