"""Live views for your own ipywidgets layouts. A view's `close()` ends its threads.

You do not need them to show a JobSet, a Run, a Pipeline or a Pool: put that at the end of a cell.
"""

from .notebook.form_view import SubmitFormView
from .notebook.job_view import JobView
from .notebook.pipeline_view import PipelineView
from .notebook.pool_view import PoolView
from .notebook.run_view import RunView

__all__ = ["JobView", "PipelineView", "PoolView", "RunView", "SubmitFormView"]
