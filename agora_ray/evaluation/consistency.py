"""Scores whether generated frames show the right bodies, with a classifier that is trained on true frames.

Identity compares a view with the state. Agreement compares two players' views of the same spot and tick.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.data.captures.recorder import draw_clip
from agora_ray.evaluation.evaluation_set import EvaluationClip, share
from agora_ray.evaluation.pictures import RenderedClip, overlap, psnr
from agora_ray.models.window import Window
from agora_ray.world.game import Game
from agora_ray.world.state import LASTING_PROPS
from agora_ray.world.view import TICKS_PER_UPDATE, Camera, Poses

_CORNER, _SIZE = np.array([16, 36]), np.array([32, 40])  # The patch around a body's feet, in the spec's pixels.
_MAX_STEPS = 800  # Of training the classifier.
_IDENTITY_EVERY = 4  # Frames.
MAX_PAIRS = 30  # Of clips to compare.
IDENTITY_KEYS = "identity", "identity_true_frames", "identity_commonest"
AGREEMENT_KEYS = "psnr_between_views", "same_kind", "same_tick", "pairs"

Classifier = Callable[[np.ndarray], np.ndarray]  # From patches [N, H, W, 3] to the looks [N] that they show.


class BodyPatches:
    """Cuts the patches around bodies."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self._zoom = camera, camera.viewport.zoom
        self._corner, self._size = (np.rint(each * self._zoom).astype(int) for each in (_CORNER, _SIZE))

    def fits(self, feet: np.ndarray) -> bool:
        """Whether the patch at a point lies wholly in the frame."""
        return bool(((feet >= self._corner) & (feet - self._corner + self._size <= self.camera.viewport.size)).all())

    def at(self, frame: np.ndarray, feet: np.ndarray) -> np.ndarray:
        x, y = feet - self._corner
        return frame[y : y + self._size[1], x : x + self._size[0]].copy()

    def visible(self, things: Poses, origin: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The look and feet of each body that is wholly in the frame, with no other right in front."""
        poses, places = (each[things.source < self.camera.spec.slots] for each in (things.pose, things.place - origin))
        for pose, feet in zip(poses, places, strict=True):
            across, down = (places - feet).T / self._zoom
            if ((np.abs(across) < 16) & (down >= 0) & (down < 28)).sum() == 1 and self.fits(feet):
                yield int(self.camera.look[pose]), feet


def _inputs(patches: np.ndarray) -> Tensor:
    return torch.from_numpy(patches).permute(0, 3, 1, 2) / 127.5 - 1


def train_classifier(patches: BodyPatches, clips: Sequence[EvaluationClip]) -> Classifier | None:
    """None if the clips show no body."""
    camera, found = patches.camera, []
    for states, clip in clips:
        for index in range(0, clip.length, TICKS_PER_UPDATE):
            frame, row = clip.frame(index), clip.row(index)
            bodies = patches.visible(camera.things(states, row), camera.origin(states, row, clip.seat))
            found += [(patches.at(frame, feet), look) for look, feet in bodies]
    if not found:
        return None
    labels, shape = torch.tensor([look for _, look in found]), np.array(found[0][0].shape[:2])
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers: list[nn.Module] = []
        for narrow, wide in pairwise((3, 24, 48, 64)):
            layers += [nn.Conv2d(narrow, wide, 3, 2, 1), nn.BatchNorm2d(wide), nn.ReLU()]
        features = 64 * int(np.ceil(shape / 8).prod())
        classifier = nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, len(camera.spec.looks)))
        optimizer = torch.optim.AdamW(classifier.parameters(), weight_decay=0.1)
        steps = min(_MAX_STEPS, 100 + len(labels))
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
            rows = torch.randint(len(labels), (48,))
            inputs = _inputs(np.array([found[row][0] for row in rows.tolist()]))  # All as floats would be a gigabyte.
            F.cross_entropy(classifier(inputs), labels[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
    classifier.eval().requires_grad_(False)
    return lambda cut: classifier(_inputs(cut)).argmax(1).numpy()


class IdentityScorer:
    """The classifier must have been trained on other episodes than the clips'."""

    def __init__(self, patches: BodyPatches, classifier: Classifier | None) -> None:
        self._patches, self._classifier = patches, classifier
        self._rows: list[tuple[int, ...]] = []  # A body's look, and what it is taken for when generated and when true.

    def add(self, rendered: RenderedClip) -> None:
        for index in range(0, len(rendered.truth), _IDENTITY_EVERY) if self._classifier else ():
            for look, feet in self._patches.visible(rendered.things[index], rendered.origins[index]):
                pair = [self._patches.at(frames[index], feet) for frames in (rendered.generated, rendered.truth)]
                self._rows.append((look, *self._classifier(np.array(pair))))  # type: ignore[misc]

    def scores(self) -> dict[str, float | None]:
        looks, generated, true = np.array(self._rows, int).reshape(-1, 3).T
        right = (generated == looks).sum(), (true == looks).sum(), np.bincount(looks).max(initial=0)
        return {key: share(count, len(looks)) for key, count in zip(IDENTITY_KEYS, right, strict=True)}


def other_view(game: Game, camera: Camera, source: EvaluationClip) -> EvaluationClip | None:
    """The same ticks, as another player sees them whose view overlaps this one and is not the same.

    Two views in one window are cut from nearly the same latent, so they would agree for nothing.
    """
    (states, clip), size = source, camera.viewport.size

    def placed(seat: int) -> tuple[np.ndarray, np.ndarray]:
        corners = [camera.origin(states, clip.row(index), seat) for index in range(TICKS_PER_UPDATE)]
        return corners[0], Window.around(corners, size).origin

    for seat in np.flatnonzero(states.present[clip.tick, : states.first_agent]).tolist():
        pixels, cells = np.abs(np.subtract(placed(seat), placed(clip.seat)))
        if cells.any() and (pixels > _SIZE).any() and (pixels < np.divide(size, 2)).all():
            return EvaluationClip(states, draw_clip(game, states, clip.tick, seat, clip.updates))
    return None


class AgreementScorer:
    def __init__(self, patches: BodyPatches, classifier: Classifier | None) -> None:
        self._patches, self._classifier, self.pairs = patches, classifier, 0
        self._psnrs, self._same_kind, self._on_time = list[float](), list[bool](), list[bool]()

    def add(self, ours: RenderedClip, theirs: RenderedClip) -> None:
        patches = self._patches
        self.pairs += 1
        for tick in range(1, len(ours.truth) - 1):
            frame, origin, things = ours.generated[tick], ours.origins[tick], ours.things[tick]
            shifts = origin - theirs.origins  # [frames, 2], from this frame's pixels to those of each of theirs.
            both = overlap(frame, origin, theirs.generated[tick], theirs.origins[tick])
            if both[0].size:
                self._psnrs.append(psnr(*both))
            for _, feet in patches.visible(things, origin):
                if self._classifier and patches.fits(there := feet + shifts[tick]):
                    looks = self._classifier(
                        np.array([patches.at(frame, feet), patches.at(theirs.generated[tick], there)])
                    )
                    self._same_kind.append(looks[0] == looks[1])

            # An effect or a shot is on time if this tick of the other view is more like it than the ticks beside it.
            for point in things.place[things.source >= patches.camera.spec.slots + LASTING_PROPS] - origin:
                spots = [(i, point + shifts[i]) for i in (tick, tick - 1, tick + 1)]
                if not (patches.fits(point) and all(patches.fits(spot) for _, spot in spots)):
                    continue
                now, *beside = (patches.at(theirs.truth[i], spot) for i, spot in spots)
                if all((now != patch).any() for patch in beside):
                    likeness = [psnr(patches.at(frame, point), patches.at(theirs.generated[i], at)) for i, at in spots]
                    self._on_time.append(likeness[0] > max(likeness[1:]))

    def scores(self) -> dict[str, float | None]:
        lists: tuple[Sequence[float], ...] = self._psnrs, self._same_kind, self._on_time
        values = *(share(sum(each), len(each)) for each in lists), self.pairs
        return dict(zip(AGREEMENT_KEYS, values, strict=True))
