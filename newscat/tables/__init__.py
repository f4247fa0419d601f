"""Table readers and writers shared by all commands. Each format's library is imported on first use."""
