"""Requests to the web, kept from private hosts, and what they bring back as text."""
