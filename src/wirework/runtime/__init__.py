"""A project at work: settings, secrets, flows and runs."""
