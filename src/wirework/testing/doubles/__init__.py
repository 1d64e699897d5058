"""What stands in for the world in a flow test."""

from wirework.testing.doubles.case import Doubles
from wirework.testing.doubles.findings import Fault, Sent

__all__ = ["Doubles", "Fault", "Sent"]
