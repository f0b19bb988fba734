"""A multiplayer game server whose physics, monsters and pixels come from trained networks."""
