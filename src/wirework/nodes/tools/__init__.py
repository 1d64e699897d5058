"""The nodes that hang on an agent."""
