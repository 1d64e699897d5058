"""The application behind `wirework edit`."""
