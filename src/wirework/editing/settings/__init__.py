"""What the settings dialog reads and changes: `.env` and `wirework.toml`."""
