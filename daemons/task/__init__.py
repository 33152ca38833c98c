"""What runs in the slot of a map, a cell or a notebook."""

NO_FOLDER = 75  # The slot does not see the working folder, whose files were not sent.
UNFIT_SLOT = 78  # The slot lacks something that the job needs, and stderr says what.
NOT_LOADED = 79  # The work's own code failed as it was loaded. The traceback is on stderr.
QUEUE_AGAIN = 85  # Work is left, but this slot's time is over. The job's policy queues it again.
BAD_NODE = 86  # Every input has failed at once here, so the job asks for another node.
STAGED = ".jupyter-condor-staged"  # In scratch, it holds the files that are ready to be returned.
