"""Streams the clips of a world with rule tables through its renderer, and gives each to the scorers that are wanted."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from agora_ray.bundle import Bundle
from agora_ray.evaluation.consistency import (
    MAX_PAIRS,
    AgreementScorer,
    BodyPatches,
    IdentityScorer,
    other_view,
    train_classifier,
)
from agora_ray.evaluation.evaluation_set import EvaluationClip
from agora_ray.evaluation.pictures import PictureScorer, stream
from agora_ray.inference.renderers import AnyRenderer
from agora_ray.world.game import Game
from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import camera_for

CLIPS_SHOWN = 4
_MAX_KEPT_BYTES = 700 << 20


class KeptClip(NamedTuple):
    number: int
    psnr: float
    truth: np.ndarray
    generated: np.ndarray
    covered: np.ndarray


def score_views(
    bundle: Bundle,
    renderer: AnyRenderer,
    game: Game | None,
    clips: Sequence[EvaluationClip],
    training_clips: Sequence[EvaluationClip],
    wanted: Collection[str],
    keep: bool = False,
) -> tuple[dict[str, dict[str, Any]], list[KeptClip]]:
    """The `renderer` and `agreement` scores. With `keep`, also the first clips and the worst, for a report."""
    assert isinstance(bundle.spec, WorldSpec)
    camera = camera_for(bundle.spec, bundle.recorded_viewport)
    classifier = train_classifier(patches := BodyPatches(camera), training_clips)
    pictures = PictureScorer(bundle, renderer, camera, game, clips) if "renderer" in wanted else None
    identity, agreement, kept = IdentityScorer(patches, classifier), AgreementScorer(patches, classifier), []
    for number, clip in enumerate(clips):
        paired = game and "agreement" in wanted and agreement.pairs < MAX_PAIRS and other_view(game, camera, clip)
        if not (pictures or paired):
            continue
        rendered = stream(renderer, camera, clip)
        if paired:
            agreement.add(rendered, stream(renderer, camera, paired))
        if pictures:
            identity.add(rendered)
            kept.append(KeptClip(number, pictures.add(rendered), rendered.truth, rendered.generated, rendered.covered))
            first = max(_MAX_KEPT_BYTES // (2 * rendered.truth.nbytes) - CLIPS_SHOWN, CLIPS_SHOWN)
            kept = kept[:first] + sorted(kept[first:], key=lambda each: each.psnr)[:CLIPS_SHOWN] if keep else []
    scores = {"renderer": pictures.scores() | identity.scores()} if pictures else {}
    return scores | ({"agreement": agreement.scores()} if agreement.pairs else {}), kept
