"""The modules of jupyter-condor that the agent's archive has in this package."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_condor.kernels import variable_stream as variable_stream
    from jupyter_condor.tasks import by_value as by_value
else:
    # The archive has cloudpickle beside this package, for a kernel that lacks its own.
    sys.path.append(_beside := os.path.dirname(os.path.dirname(__file__)))
    try:
        from . import by_value, variable_stream  # noqa: F401
    finally:
        sys.path.remove(_beside)
