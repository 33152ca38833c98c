"""What runs in the slot of a map, a cell or a notebook."""

UNFIT_SLOT = 78  # The exit code with which stderr says what the slot lacks.
NOT_LOADED = 79  # The work's own code failed as it was loaded. The traceback is on stderr.
