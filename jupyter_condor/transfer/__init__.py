"""The user's files on their way to a slot that does not share their folder, and back."""
