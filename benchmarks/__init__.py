"""The scripts behind every figure in the docs. Run each as a module, from the repository's root."""
