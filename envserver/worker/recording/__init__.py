"""A worker's side of recordings: keeping its journal, and replaying events."""
