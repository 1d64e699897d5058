"""Nodes that make and reshape values."""
