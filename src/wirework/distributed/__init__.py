"""Runs on many machines. Temporal hands out whole turns, and the journal in PostgreSQL stays their only record."""
