"""Nodes that act in the outside world."""
