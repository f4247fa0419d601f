"""Migrations between database format versions."""
