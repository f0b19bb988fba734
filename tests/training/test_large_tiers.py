"""The recipes of the gpu and reference tiers, at a size that a CPU can run."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from agora_ray.data.captures.episode import read_segment, write_arrays
from agora_ray.data.captures.recorder import LONG_EVERY
from agora_ray.errors import AgoraError
from agora_ray.evaluation.evaluator import score_bundle
from agora_ray.games.cinderkeep.game import Cinderkeep
from agora_ray.inference.networks import load_network
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.view_cache import View
from agora_ray.models.autoencoder import to_cells
from agora_ray.models.backbone import features
from agora_ray.models.tiers import TIERS
from agora_ray.models.window import COLUMNS, LATENT, ROWS
from agora_ray.training.datasets.footage import resample_segments
from agora_ray.training.objectives.renderer import FlowObjective, PictureObjective
from agora_ray.training.recipes import JOINT_RATES, recipe
from agora_ray.training.trainer import Trainer
from agora_ray.world.game import schedule
from tests.bundles import TINY
from tests.commands import QUARRY
from tests.quarry import SPEC, Quarry
from tests.worlds import recorded

HISTORY = 3


def small(tier, width=8):
    """The tier's own choices, narrow and shallow."""
    sizes = TIERS[tier]
    codec = replace(sizes.codec, encoder_width=width, encoder_layers=1, decoder_width=width, decoder_layers=1)
    flow_blocks = 2 * sizes.transformer.flow_blocks // sizes.transformer.blocks
    changes = {"blocks": 2, "flow_blocks": flow_blocks, "spatial": (1,), "history": HISTORY, "steps": 2}
    return replace(TINY, codec=codec, transformer=replace(TINY.transformer, **changes), with_sprites=sizes.with_sprites)


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("captures"), Quarry(), 2)


@pytest.fixture(scope="module")
def dinov2_folder(tmp_path_factory):
    """It has no layers, which would take most of these tests' time."""
    config = Dinov2Config(hidden_size=384, num_hidden_layers=0, num_attention_heads=1, image_size=56)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return folder


@pytest.fixture
def random_dinov2(dinov2_folder, monkeypatch):
    monkeypatch.setenv("AGORA_DINOV2", str(dinov2_folder))


def small_trainer(captures, out, tier, monkeypatch, width=8, **changes):
    monkeypatch.setattr(PictureObjective, "UPDATES", 2)
    trainer = Trainer(captures.path, out, tier, "cpu", sizes=small(tier, width))
    trainer.stages = [replace(stage, **changes) for stage in trainer.stages]
    return trainer


def test_the_flow_has_the_settings_of_agora_2(tmp_path):
    *_, first, second = recipe(SPEC, "reference", TIERS["reference"])
    for stage in (first, second):
        assert (stage.max_steps, stage.accumulation * FlowObjective.UPDATES) == (60_000, 128)
        assert stage.rates[:2] == (0, 1e-4)
    # Only episodes with a long clip are drawn, so every segment must have some.
    segments = {segment for segment, _ in schedule(Cinderkeep().segments, 200)[::LONG_EVERY]}
    for path in (paths := [tmp_path / f"{segment}.npz" for segment in sorted(segments)]):
        write_arrays(path, {"segment": np.array(path.stem)})
    rng, names = np.random.default_rng(0), {path: read_segment(path) for path in paths}
    mixes = (resample_segments(paths * 20, stage.objective.keywords["phase"], rng) for stage in (first, second))
    early, late = (Counter(map(names.get, mix)) for mix in mixes)
    assert late.keys() == Cinderkeep().segments.keys()
    assert early["portal"] == 0
    assert late["abilities"] / late.total() == pytest.approx(0.465, abs=0.03)


def test_another_game_s_segments_stay_as_recorded(captures):
    assert resample_segments(captures.episodes(), 0, np.random.default_rng(0)) == captures.episodes()


@pytest.mark.parametrize("tier", ["gpu", "reference"])
def test_each_stage_runs_and_the_bundle_streams_without_dinov2(captures, tmp_path, tier, monkeypatch, random_dinov2):
    trainer = small_trainer(captures, tmp_path / "out", tier, monkeypatch, accumulation=1, max_steps=3)
    before = {name: weight.clone() for name, weight in trainer.networks.named_parameters() if weight.requires_grad}
    bundle = trainer.train(1e6, ("codec", "renderer"), print)
    sprites = {"stamps": 3} if tier == "gpu" else {}
    assert +trainer.progress.updates == {"codec": 3, "flow 1": 3, "flow 2": 3} | sprites
    assert ("sprites.atlas" in bundle.parts["renderer"].tensors) == bool(sprites)
    after = trainer.average.state_dict()
    unchanged = [name for name, weight in before.items() if torch.equal(weight, after[name])]
    idle = [] if sprites else ["codec.pixels.weight"]  # It reads the sprites.
    assert [name for name in unchanged if name.startswith(("codec", "renderer"))] == idle
    again = small_trainer(captures, bundle.path, tier, monkeypatch, max_steps=3)
    assert again.train(2e6, ["renderer"], print).id == bundle.id

    monkeypatch.setenv("AGORA_DINOV2", str(tmp_path / "absent"))
    renderer, view, states = ViewRenderer(bundle), View(), captures.read(captures.filmed[0]).states
    assert [renderer.render([(view, states[row : row + 2], 0)])[0].shape for row in (0, 2)] == [(2, 128, 160, 3)] * 2
    with torch.inference_mode():
        latent, past = torch.rand(1, ROWS, COLUMNS, LATENT), view.history[None, ..., :2, :]
        assert not torch.equal(renderer.network.decoder(latent, past), renderer.network.decoder(latent, 0 * past))
    pixels = to_cells(torch.zeros(1, 2, 3, ROWS * 12, COLUMNS * 12))
    with pytest.raises(AgoraError, match="AGORA_DINOV2"):
        load_network(bundle, "codec", torch.device("cpu")).encode((pixels, pixels, pixels))


def test_the_flow_prefers_long_clips_and_its_history_is_their_true_latents(
    captures, tmp_path, monkeypatch, random_dinov2
):
    trainer = small_trainer(captures, tmp_path, "reference", monkeypatch)
    flow = trainer.stages[-1].objective(replace(trainer.context, rng=np.random.default_rng(0)))
    sampled = [update for _ in range(4) for update in flow.sampler.sample(50).updates]
    full = [update for update in sampled if len(update.earlier(HISTORY)) == HISTORY]
    assert len(full) > 0.4 * len(sampled), "it would be a quarter if both episodes were drawn"

    transformer, codec, seen = trainer.networks["renderer"].transformer, trainer.networks["codec"], []
    condition, batch = transformer.condition, flow.sampler.batch([full[0], next(u for u in sampled if not u.before)])
    monkeypatch.setattr(
        transformer, "condition", lambda prefix, history: condition(prefix, seen.append(history) or history)
    )
    monkeypatch.setattr(flow.sampler, "sample", lambda count: batch)
    monkeypatch.setattr("agora_ray.training.objectives.renderer.HISTORY_DROPOUT", 0)
    flow.losses()
    ((history, cold),) = seen
    assert not cold.any()
    for age, earlier in enumerate(full[0].earlier(HISTORY)):
        x, y = (full[0].origin - earlier.origin).tolist()
        true = codec.encode(flow.sampler.batch([earlier]).examples)[0, 5 + y, 5 + x]
        assert torch.allclose(history[5, 5, age, :-1], true, atol=0.02)


def test_features_lie_at_the_cell_and_tick_that_they_describe(random_dinov2):
    windows = torch.zeros(2, 2, 3, ROWS * 12, COLUMNS * 12)
    windows[1, 1, :, 30:36, 48:54] = 1
    blank, marked = features(windows, 384)
    change = (marked - blank).norm(dim=1)
    assert np.unravel_index(int(change.argmax()), change.shape) == (1, 5, 8)


@pytest.mark.accept
@pytest.mark.timeout(1800)
def test_the_autoencoder_learns_on_the_real_dinov2(captures, tmp_path, monkeypatch, capsys):
    """It downloads facebook/dinov2-small."""
    trainer = small_trainer(captures, tmp_path, "reference", monkeypatch, 64, max_steps=100, rates=JOINT_RATES)
    bundle = trainer.train(1e6, ["codec"], print)
    scores = score_bundle(bundle, 0, 3, 0, None, QUARRY, ["renderer"], None, "cpu", print)["renderer"]
    with capsys.disabled():
        print(f"\nRAE after 100 steps: {scores['psnr_codec']:.1f} dB; mean frame {scores['psnr_mean_frame']:.1f} dB")
    assert scores["psnr_codec"] > scores["psnr_mean_frame"] + 2
