"""Runs a plan for one turn. It knows no node type, model, SQL or HTTP."""
