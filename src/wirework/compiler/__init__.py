"""Validation, and the immutable plan that a valid flow compiles to."""
