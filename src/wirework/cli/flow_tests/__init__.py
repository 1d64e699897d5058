"""The work of `wirework test`."""
