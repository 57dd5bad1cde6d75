"""The memory that a session's workers share with their driver, and how they wait for each other."""
