"""Keywords from the Wikipedia link graph."""
