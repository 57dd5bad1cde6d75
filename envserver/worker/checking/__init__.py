"""What `envserver check` tries, and how it words what it finds."""
