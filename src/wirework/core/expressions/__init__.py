"""Expressions in fields: compiled once, rendered in a sandbox. Jinja is imported only for texts that need it."""

from wirework.core.expressions.errors import ExpressionError
from wirework.core.expressions.template import Template, compile_condition, compile_value

__all__ = ["ExpressionError", "Template", "compile_condition", "compile_value"]
