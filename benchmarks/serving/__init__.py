"""What servers, sessions and snapshots cost, and how they hold up."""
