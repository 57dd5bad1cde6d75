"""Pictures and returns of a session, for those who watch it."""
