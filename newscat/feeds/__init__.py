"""Fetching and parsing feeds, and deciding what is new and when to poll."""
