"""The parts of the bundled model for languages other than English. docs/languages.md explains the recipe."""
