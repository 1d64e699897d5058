"""The agent port and the runtimes behind it."""
