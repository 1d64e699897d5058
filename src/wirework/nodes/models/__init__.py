"""Nodes that call a model."""
