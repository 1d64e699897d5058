"""Search over a project's documents: by keywords, and by meaning where the `knowledge` extra is installed."""
