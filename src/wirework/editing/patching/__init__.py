"""Saves a graph into a flow file's text, and changes only the lines that it must."""

from wirework.editing.patching.patch import patched

__all__ = ["patched"]
