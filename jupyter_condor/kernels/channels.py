"""A kernel's channels. The agent reads this before it starts the kernel, so it imports nothing."""

PORTS = {"shell": 1, "control": 2, "stdin": 3, "iopub": 4, "hb": 5}  # Suffixes of socket names.
