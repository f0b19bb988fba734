"""The smallest game with an adapter."""

from dataclasses import replace

import numpy as np

from agora_ray.adapter import Controls, Entity, Kind, Scene, Spec

__all__ = ["Controls", "Dot"]


class Dot:
    """A white square that moves 2 pixels a tick over a dark field, under a fixed camera."""

    spec = Spec("Dot", (140, 100), (Kind("dot", (12, 12), "player"),), camera=(70, 50))

    def __init__(self, **changes):
        self.spec = replace(self.spec, **changes)

    def reset(self, seed):
        self.seed, self.path, self.given = seed, [np.array([70.0, 50.0])], []

    def step(self, controls):
        self.given.append(controls)
        self.path.append(np.clip(self.path[-1] + np.multiply(controls["me"].move, 2), 6, (134, 94)))

    def scene(self):
        return Scene([Entity("me", "dot", *self.path[-1])])

    def frame(self, player):
        frame, (x, y) = np.full((100, 140, 3), 40, np.uint8), np.rint(self.path[-1]).astype(int)
        frame[y - 6 : y + 6, x - 6 : x + 6] = 255
        return frame
