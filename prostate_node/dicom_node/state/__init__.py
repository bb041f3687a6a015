"""What outlasts a restart: the data folder and the database."""
