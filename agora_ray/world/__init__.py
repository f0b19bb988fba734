"""What a world is, for the source game and the learned one alike: spec, state, rules and prefix.

Axes, throughout the package: S sessions, N bodies, B batch, T time, H and W rows and columns, C channels.
Points and directions on the ground are complex numbers, x + yj, in tiles, so that turning is a product.
"""
