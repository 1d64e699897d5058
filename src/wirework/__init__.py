"""A visual builder and runtime for LLM agent flows."""
