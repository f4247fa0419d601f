"""Sending a message to a webhook, or through Apprise to email and chat."""
