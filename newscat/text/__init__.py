"""Text to terms. Only `tokenizer`, `language` and `similarity` import without NumPy."""
