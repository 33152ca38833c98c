"""The agent that runs on an access point for as long as a laptop is logged in there."""
