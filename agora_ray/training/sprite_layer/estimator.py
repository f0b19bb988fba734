"""Fits sprites to crops of frames by recursive least squares, as a Kalman filter for each pixel.

Given what lies behind it and in front, a frame's pixel is linear in a sprite's colour and opacity. Each pixel of each
picture keeps the precision of its estimate. A frame's error is shared among the sprites at that pixel by how unsure
each is, so a new pose over known ground is learned in a few sightings, even in a crowd.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.sprites import Sprites, resampled
from agora_ray.training.sprite_layer.light import filtered, smooth_gain

ENTITIES = -1  # In place of a region.
_COLOUR_PRIOR, _OPACITY_PRIOR = 20.0, 4.0  # Precisions, before any sighting.
_SETTLED = 30  # The sightings that a picture counts as having had, when a run goes on with it.
_NOISE = 1e-5  # The least variance of a frame's pixel.
_OUTLIER = 6  # The degrees of freedom of Student's t, which keeps particles out of the pictures.
_FORGETTING = 2  # A picture's nth sighting counts n to this power, since the first were made among poor neighbours.
_KNOWN = 150  # Sightings, after which a picture is fitted to only some of the crops that are not its own.
_FAINT, _PLAIN = 0.015, 0.08  # Changes of colour: below the first a pixel is clear, and above the second opaque.
_VEIL, _FADING = 0.45, 6.0  # What is fainter than the first is also seen as clear, up to so many times as often.


class FrameCrop(NamedTuple):
    picture: int  # That of the sprite in its middle.
    sprites: Placements
    corner: np.ndarray
    tints: tuple[int, ...]
    pixels: np.ndarray  # uint8 [height, width, 3]


class _Laid(NamedTuple):
    """A sprite on a crop's canvas."""

    row: int
    own: tuple[slice, ...]  # The part of its patch that lies in the crop, and where.
    box: tuple[slice, ...]
    under: np.ndarray
    clear: np.ndarray
    variance: np.ndarray  # Of the colour that it gives there.


class SpriteEstimator:
    """It changes `sprites` in place.

    A picture's statistics are [5, h, w]: the mean colour behind it, the precision of its colour over that, and the
    precision of its opacity. Over that mean, the two are independent.
    """

    def __init__(self, sprites: Sprites, rng: np.random.Generator, settled: bool = False) -> None:
        self.counts: np.ndarray = np.zeros(0)  # By picture, the frames that show it. Set it before fitting.
        self._limits = cache(sprites.layout.opacity_limits)
        self._sprites, self._rng, self._settled = sprites, rng, settled
        self._pictures: dict[int, np.ndarray] = {}
        self._statistics: dict[int, np.ndarray] = {}
        self._sightings: dict[int, int] = {}
        self._tint_sums = np.zeros((len(sprites.tints), 7, 4))
        self._changed: set[int] = set()
        self._balance = defaultdict[int, np.ndarray](lambda: np.zeros((2, 3)))  # By a tile of the crop.

    def restart(self, pictures: list[int]) -> None:
        """They keep their pixels, and forget how sure they were."""
        self._pictures.clear()
        for index in pictures:
            self._start(index, 0)

    def errors(self, crop: FrameCrop, fit: bool = False) -> np.ndarray:
        """[3, height, width]: the true colours less the sprites', before any `fit` to them."""
        truth = np.moveaxis(crop.pixels, -1, 0).astype(np.float32, order="C") / 255
        placed = crop.sprites.take(crop.sprites.order(self._sprites.depths.numpy()))
        canvas, variance, laid = self._composite(placed, crop.corner, truth.shape[1:])
        matrix, untinted = np.eye(3, dtype=np.float32), canvas
        for tint in self._sprites.tints.numpy()[list(crop.tints)] + np.eye(3, 4, dtype=np.float32):
            matrix, untinted = tint[:, :3] @ matrix, canvas
            canvas = np.tensordot(tint[:, :3], canvas, 1) + tint[:, 3:, None]
        gain = smooth_gain(canvas, truth, 1 / (variance + 1e-3)) if self._sprites.lit else np.ones((3, 1, 1), "f4")
        errors = truth - canvas * gain
        if self._sprites.lit:  # Nothing is too bright for a pixel that is at its brightest.
            errors *= (truth < 0.98) | (errors > 0)
        if not fit:
            return errors

        if crop.tints:
            self._fit_tint(crop.tints[-1], untinted, canvas + errors / gain, 1 / (variance + 1e-3))
        strength = np.float32(np.linalg.norm(matrix, 2) ** 2 if crop.tints else 1)
        news = (np.tensordot(matrix.T / strength, errors, 1) if crop.tints else errors) / gain
        squares = np.square(news).mean(0)
        noise = (2 * np.median(np.square(errors[:, ::4, ::4])) + _NOISE) / (strength * np.square(gain).mean(0))
        total = variance + noise
        trust = (_OUTLIER + 1) / (_OUTLIER + squares / total)
        through = np.ones_like(total)  # The share of each pixel that the sprites in front let through.
        is_entity, of_entities = placed.are_entities(self._sprites.layout.entity_groups), np.zeros_like(total)
        for each in reversed(laid):
            index, seen = int(placed.picture[each.row]), through[each.box[1:]]
            if is_entity[each.row]:
                of_entities[each.box[1:]] += seen * (1 - each.clear)
            if index == crop.picture or self._rng.random() * self._sightings[index] < _KNOWN:
                others = np.maximum(total[each.box[1:]] - seen * seen * each.variance, 0.05 * total[each.box[1:]])
                weight = seen * trust[each.box[1:]] / others
                self._observe(placed, each, weight * seen, weight * news[each.box])
            seen *= each.clear
        if self._sprites.lit and not is_entity.all():
            weighted = canvas * (of_entities**4 * trust / total)
            sums = [(weighted * each).sum((1, 2)) for each in (news, canvas)]
            self._balance[int(placed.picture[~is_entity][0])] += sums
        return errors

    def balance(self, regions: np.ndarray) -> None:
        """Makes all ground as bright beside the entities as it is in the game.

        Ground that is too dark under a gain that is too high looks right, and only the entities on it show the fault.
        Pixel by pixel, that would take very long to mend. `regions` is as in `FrameSet`.
        """
        sums = np.zeros((regions.max() + 1, 2, 3))
        for picture, own in self._balance.items():
            sums[regions[picture]] += own
        self._balance.clear()
        overall = 1 + sums[:, 0].sum(0) / (sums[:, 1].sum(0) + 1e-9)
        self.scale(np.flatnonzero(regions == ENTITIES).tolist(), overall)
        for region in np.flatnonzero(sums[:, 1].all(1)).tolist():
            self.scale(np.flatnonzero(regions == region).tolist(), overall / (1 + sums[region, 0] / sums[region, 1]))

    def scale(self, pictures: Iterable[int], factors: np.ndarray) -> None:
        """Multiplies their colours."""
        for index in pictures:
            picture = self._picture(index)
            np.minimum(picture[:3] * factors.astype(np.float32)[:, None, None], picture[3], out=picture[:3])

    def publish(self, clean: Sprites) -> None:
        """Copies what has changed to `clean`, less the faint noise that would show as a haze."""
        for index in self._changed:
            picture, behind = self._picture(index), self._statistics[index][:3]
            change = np.abs(picture[:3] - behind * picture[3]).max(0) + 0.1 * picture[3]
            around = F.avg_pool2d(torch.from_numpy(np.minimum(change, 4 * _FAINT))[None], 5, 1, 2, False, False)
            kept = (around > _FAINT) | torch.from_numpy(change > _PLAIN)
            clean.pictures[index].copy_(torch.from_numpy(picture) * kept)
        self._changed.clear()
        clean.tints.copy_(self._sprites.tints)

    def _picture(self, index: int) -> np.ndarray:
        if index not in self._pictures:
            self._pictures[index] = self._sprites.pictures[index].numpy()
            if index not in self._statistics:
                self._start(index, _SETTLED if self._settled and self._pictures[index].any() else 0)
        return self._pictures[index]

    def _start(self, index: int, sightings: int) -> None:
        start = np.array([0.3, 0.3, 0.3, _COLOUR_PRIOR + 1000 * sightings, _OPACITY_PRIOR + 50 * sightings], "f4")
        self._statistics[index] = np.tile(start[:, None, None], self._sprites.pictures[index].shape[1:])
        self._sightings[index] = sightings
        if (limits := self._limits(index)) is not None:
            self._statistics[index][3:] += 1e6 * (1 - limits[1])

    def _composite(
        self, placed: Placements, corner: np.ndarray, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray, list[_Laid]]:
        """The colours, their variance, and the sprites from back to front."""
        canvas, variance, laid = np.zeros((3, *shape), np.float32), np.zeros(shape, np.float32), []
        least, most = placed.bounds()
        for row, (index, (x, y)) in enumerate(zip(placed.picture.tolist(), (least - corner).tolist(), strict=True)):
            patch, statistics = self._picture(index), self._statistics[index]
            if not np.isnan(placed.turn[row]):
                both = torch.from_numpy(np.concatenate([patch, statistics[:3], 1 / statistics[3:]]))
                turned = resampled(both, placed.turn_matrix(row, least[row]), most[row] - least[row]).numpy()
                patch, statistics = turned[:4], np.concatenate([turned[4:7], 1 / (turned[7:] + 1e-9)])
            own = np.s_[:, max(-y, 0) : max(shape[0] - y, 0), max(-x, 0) : max(shape[1] - x, 0)]
            part, statistics, left, top = patch[own], statistics[own], max(x, 0), max(y, 0)
            box = np.s_[:, top : top + part.shape[1], left : left + part.shape[2]]
            under, clear = canvas[box].copy(), 1 - part[3]
            unsure = 1 / statistics[3]
            if self._sightings[index] < _KNOWN:
                unsure += np.square(under - statistics[:3]).sum(0) / (3 * statistics[4])
            np.add(under * clear, part[:3], out=canvas[box])
            variance[box[1:]] = variance[box[1:]] * clear * clear + unsure
            laid.append(_Laid(row, own, box, under, clear, unsure))
        return canvas, variance, laid

    def _observe(self, placed: Placements, laid: _Laid, weight: np.ndarray, weighted_news: np.ndarray) -> None:
        index, under, own = int(placed.picture[laid.row]), laid.under, laid.own
        picture, statistics = self._picture(index), self._statistics[index]
        if not np.isnan(placed.turn[laid.row]):
            sums = _turned_back(placed, laid, np.concatenate([weight[None], weighted_news, weight * under]))
            weight, weighted_news, under, own = sums[0], sums[1:4], sums[4:] / (sums[0] + 1e-9), np.s_[:, :, :]
        colour, opacity = picture[own][:3], picture[own][3]
        behind, (precision, opacity_precision) = statistics[own][:3], statistics[own][3:]
        count = self._sightings[index] = self._sightings[index] + 1
        kept = np.float32((count / (count + 1)) ** _FORGETTING)
        self._changed.add(index)

        # Welford's update of a regression on the colour behind.
        earlier = kept * precision + (1 - kept) * _COLOUR_PRIOR
        np.add(earlier, weight, out=precision)
        apart, share = under - behind, earlier / precision
        opacity_precision *= kept
        opacity_precision += weight * share * np.square(apart).sum(0) + (1 - kept) * _OPACITY_PRIOR
        behind += apart * (1 - share)
        change = colour - behind * opacity + weighted_news / precision  # What it adds to the mean colour behind.
        opacity -= share * (apart * weighted_news).sum(0) / opacity_precision

        # On plain ground any opacity fits, so the prior decides: opaque if it changes the colour, and otherwise clear.
        # It also decides for a pose that few frames show, however often they have been looked at.
        size = np.abs(change).max(0)
        expected = np.minimum(np.maximum(size - _FAINT, 0) * np.float32(1 / _PLAIN), 1)
        opacity += (expected - opacity) * np.maximum(
            0.5 * _OPACITY_PRIOR / opacity_precision, 0.5 / float(self.counts[index]) ** 1.5
        )

        # Errors behind a picture leave a faint veil over its whole box, so what is faint and far from any body fades.
        size = opacity + 3 * size
        faint = np.maximum(1 - np.maximum(size, filtered(size, *map(_blur, size.shape))) * (1 / _VEIL), 0)
        fading = 1 / (1 + _FADING * faint * (1 - share))
        opacity *= fading
        change *= fading
        least = np.maximum(-change / (behind + 0.01), change / (1.01 - behind)).max(0)
        np.minimum(np.maximum(opacity, least), 1, out=opacity)
        if (limits := self._limits(index)) is not None:
            np.minimum(np.maximum(opacity, limits[own][0]), limits[own][1], out=opacity)
            statistics[own][3:] += 1e6 * (1 - limits[own][1])
        np.minimum(np.maximum(change + behind * opacity, 0), opacity, out=colour)

    def _fit_tint(self, tint: int, canvas: np.ndarray, wanted: np.ndarray, weight: np.ndarray) -> None:
        """By least squares over its recent crops, and drawn towards changing nothing."""
        given = np.concatenate([canvas, np.ones_like(canvas[:1])]).reshape(4, -1)
        sums = self._tint_sums[tint]
        sums *= 0.95
        sums += np.concatenate([given, (wanted - canvas).reshape(3, -1)]) @ (given * weight.ravel()).T / weight.size
        self._sprites.tints[tint] = torch.from_numpy(np.linalg.solve(sums[:4] + 3 * np.eye(4), sums[4:].T).T)


@cache
def _blur(size: int) -> np.ndarray:
    """A Gaussian along one axis, as a matrix."""
    apart = np.subtract.outer(*[np.arange(size, dtype=np.float32)] * 2) / 2.5
    return np.exp(-np.minimum(apart * apart, 40) / 2) / np.float32(2.5 * np.sqrt(2 * np.pi))


def _turned_back(placed: Placements, laid: _Laid, sums: np.ndarray) -> np.ndarray:
    """Shares sums over a turned sprite's pixels in the crop among those of its picture: the transpose of resampling."""
    least, most = (each[laid.row] for each in placed.bounds())
    with torch.enable_grad():
        picture = torch.zeros(len(sums), *placed.size[laid.row, ::-1], requires_grad=True)
        turned = resampled(picture, placed.turn_matrix(laid.row, least), most - least)[laid.own]
        return torch.autograd.grad(turned, picture, torch.from_numpy(sums))[0].numpy()
