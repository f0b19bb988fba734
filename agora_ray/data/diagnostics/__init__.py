"""Finds likely mistakes in what an adapter or an engine's files gave. docs/adapters.md lists the notes."""
