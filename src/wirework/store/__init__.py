"""Runs and memories in SQL."""
