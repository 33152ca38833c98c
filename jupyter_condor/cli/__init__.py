"""The `jupyter-condor` command."""
