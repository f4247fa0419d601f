"""Format version 3, with one module for each group of tables."""
