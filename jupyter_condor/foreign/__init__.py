"""Fetching a Python and packages for Linux machines that this one may be unlike."""
