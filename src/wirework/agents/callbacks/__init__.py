"""Users' code that watches or changes an agent's steps. Importing this package and checking code import no ADK."""

from wirework.agents.callbacks.checking import check_code
from wirework.agents.callbacks.kinds import KINDS, SIGNATURES
from wirework.agents.callbacks.running import Callback

__all__ = ["KINDS", "SIGNATURES", "Callback", "check_code"]
