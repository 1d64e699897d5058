"""What a node is declared with, and what it is given when it runs."""
