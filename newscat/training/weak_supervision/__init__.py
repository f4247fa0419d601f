"""Labels derived from keywords."""
