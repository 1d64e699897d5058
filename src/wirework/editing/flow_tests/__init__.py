"""A flow's tests in the editor: its own test file, making a case of a run, and moving both with the flow."""
