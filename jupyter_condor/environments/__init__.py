"""What a job takes with it: our archive, its Python environment and the user's files."""
