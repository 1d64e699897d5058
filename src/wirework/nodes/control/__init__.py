"""Nodes that decide what runs, and when."""
