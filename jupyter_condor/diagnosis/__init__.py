"""Why something went wrong, in plain words. Pure functions: nothing here asks a daemon."""
