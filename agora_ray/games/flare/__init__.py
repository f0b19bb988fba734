"""Flare, an action RPG that Debian ships, with up to four heroes. docs/flare.md says how it is recorded."""
