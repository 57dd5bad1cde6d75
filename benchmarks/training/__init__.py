"""How quickly whole trainings go."""
