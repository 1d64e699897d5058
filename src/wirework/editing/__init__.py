"""What the editor does to a project, apart from HTTP."""
