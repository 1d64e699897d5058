"""Flow tests. For tests written in Python there is `ScriptedModel`."""

from wirework.testing.scripted_model import ScriptedModel

__all__ = ["ScriptedModel"]
