"""HTCondor's Python bindings, kept in worker processes that can be killed."""
