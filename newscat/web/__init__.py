"""`newscat serve`: pages, a JSON API and output feeds for an archive."""
