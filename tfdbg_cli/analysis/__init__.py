"""Functions from the model to plain results. They format nothing and print nothing."""
