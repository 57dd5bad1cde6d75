"""The `envviewer` command and its page. None of its Python names are public."""
