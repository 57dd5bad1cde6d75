"""Actions and results as raw arrays, with a row for each environment."""
