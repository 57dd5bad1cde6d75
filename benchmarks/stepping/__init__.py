"""How quickly environments step, beside the alternatives."""
