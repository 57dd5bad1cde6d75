"""Many steps for one message, with actions that are given or that a policy chooses."""
