"""The HTTP faces of a project."""
