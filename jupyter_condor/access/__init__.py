"""The one way to the machine that has HTCondor's tools: this one, or one reached by ssh."""
