"""The losses of the autoencoder and of the transformer, apart and together."""

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.models.autoencoder import Autoencoder, WindowPixels, combine
from agora_ray.models.device import fast_dtype
from agora_ray.models.noise import noise_field
from agora_ray.models.renderer import Renderer
from agora_ray.models.transformer import Conditioning, Transformer
from agora_ray.training.datasets.updates import Batch, EpisodeLoaders, UpdateSampler

HISTORY_DROPOUT = 0.5
_OFFSET_COST = 0.01  # Points cannot tell a gain from an offset on plain ground, and pixels can.
_LATENT_NOISE, _LATENT_COST = 0.05, 0.003  # The decoder must stand errors, and not by making latents huge.


def _mean(errors: Tensor, known: Tensor) -> Tensor:
    return (errors * known).mean() / known.mean()


class PictureObjective:
    """The base of the three. Losses on pixels are 100 times the mean square error, so 0.01 is 40 dB."""

    UPDATES = 4  # In a batch, on a CPU.

    def __init__(
        self,
        episodes: EpisodeLoaders,
        shipped: Renderer,
        transformer: Transformer,
        autoencoder: Autoencoder,
        rng: np.random.Generator,
    ) -> None:
        """The frames are explained over the sprites of the renderer that is `shipped`."""
        self.sampler, self._rng = UpdateSampler(episodes, shipped, autoencoder, rng), rng
        self._transformer, self._autoencoder, self._device = transformer, autoencoder, shipped.gain_map.device
        self.modules: list[nn.Module] = [self._transformer, autoencoder]

    def _mixed_precision(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, enabled=fast_dtype(self._device) == torch.bfloat16)

    def _sample(self) -> Batch:
        return self.sampler.sample(self.UPDATES * (1 if self._device.type == "cpu" else 16))

    def _history(self, batch: Batch, length: int) -> Tensor:
        return batch.history(length, (self._rng.random(len(batch.updates)) >= HISTORY_DROPOUT).tolist())

    def _pixel_loss(self, latent: Tensor, examples: WindowPixels, past: Tensor | None = None) -> Tensor:
        decoded = self._autoencoder.decoder(latent, past)
        errors = (combine(examples.sprites, decoded, -2) - examples.frames).square()
        loss = _mean(errors, examples.known)
        return 100 * (loss + _OFFSET_COST * decoded[..., :3, :].square().mean() if decoded.shape[-2] > 3 else loss)

    def _noise(self, count: int) -> Tensor:
        keys, grain = self._rng.integers(2**30, size=(count, 4)), self._transformer.config.noise_grain
        fields = [noise_field(seed, clock, np.array(origin), grain) for seed, clock, *origin in keys.tolist()]
        return torch.as_tensor(np.stack(fields), device=self._device)

    def _flow_losses(self, given: Conditioning, clean: Tensor, known: Tensor) -> dict[str, Tensor]:
        """`known` is the share of each cell that is in view."""
        spread = self._transformer.spread
        time = torch.rand(len(clean), device=self._device)
        noisy = torch.lerp(spread.detach() * self._noise(len(clean)), clean, time[:, None, None, None])
        flow = ((self._transformer(given, noisy, time) - clean) / spread.detach()).square()
        # The likelihood of the first estimate's error, under a Gaussian that wide.
        likelihood = ((given.estimate.detach() - clean) / spread).square() / 2 + spread.log()
        return {"flow": _mean(flow, known), "spread": _mean(likelihood, known)}

    @torch.no_grad()
    def _encode_earlier(self, batch: Batch, length: int) -> None:
        lacking = {id(each): each for update in batch.updates for each in update.earlier(length) if each.latent is None}
        for each in lacking.values():
            each.latent = self._autoencoder.encode(self.sampler.batch([each]).examples)[0]
        torch.clear_autocast_cache()  # It has copies of the weights through which no gradient would flow.


class AutoencoderObjective(PictureObjective):
    def losses(self) -> dict[str, Tensor]:
        batch, memory = self._sample(), self._autoencoder.config.memory
        with self._mixed_precision():
            for each in (each for update in batch.updates for each in update.earlier(memory)):
                each.latent = None  # The encoder has changed since.
            self._encode_earlier(batch, memory)
            latent = self._autoencoder.encode(batch.examples)
            noisy = latent + _LATENT_NOISE * torch.randn_like(latent)
            pixels = self._pixel_loss(noisy, batch.examples, self._history(batch, memory))
            return {"codec": pixels, "size": _LATENT_COST * latent.square().mean()}


class FlowObjective(PictureObjective):
    """Flow matching on a frozen autoencoder's latents, with the true earlier latents as history, as Agora-2 trains."""

    UPDATES = 8

    def losses(self) -> dict[str, Tensor]:
        batch, length = self.sampler.sample(self.UPDATES), self._transformer.config.history
        with self._mixed_precision():
            self._encode_earlier(batch, length)
            with torch.no_grad():
                clean = self._autoencoder.encode(batch.examples)
            given = self._transformer.condition(batch.prefix, self._history(batch, length))
            known = batch.examples.known.mean((3, 5))
            return {"estimate": _mean((given.estimate - clean).square(), known)} | self._flow_losses(
                given, clean, known
            )


class JointObjective(PictureObjective):
    """The transformer and the decoder together, on the error of the pixels. Its history is what it sampled itself.

    A part of each batch also goes through the encoder, whose latents the flow is matched to.
    """

    ENCODED = 0.25

    def losses(self) -> dict[str, Tensor]:
        batch, config = self._sample(), self._transformer.config
        count = max(round(self.ENCODED * len(batch.updates)), 1)
        with self._mixed_precision():
            given = self._transformer.condition(batch.prefix, self._history(batch, config.history))
            losses = {"pixels": self._pixel_loss(given.estimate, batch.examples)}
            examples, part = WindowPixels(*(each[:count] for each in batch.examples)), given.first(count)
            clean, known = self._autoencoder.encode(examples), examples.known.mean((3, 5))
            losses["codec"] = self.ENCODED * self._pixel_loss(clean, examples)
            # Where the decoder cannot tell two latents apart, the encoder takes the transformer's.
            losses["agreement"] = 0.03 * _mean((clean - part.estimate.detach()).square(), known)
            losses |= {name: 1e-3 * each for name, each in self._flow_losses(part, clean.detach(), known).items()}
            with torch.no_grad():
                sampled = self._transformer.sample(given, self._noise(len(batch.updates)), config.steps)
        for update, latent in zip(batch.updates, sampled.half(), strict=True):
            update.latent = latent.clone()
        return losses


@torch.no_grad()
def cold_error(batch: Batch, transformer: Transformer, autoencoder: Autoencoder) -> float:
    """The mean square error at the decoder's points, with no history."""
    history = batch.history(transformer.config.history, [False] * len(batch.updates))
    decoded = autoencoder.decoder(transformer.condition(batch.prefix, history).estimate)
    frames, sprites, known = batch.examples
    return _mean((combine(sprites, decoded, -2) - frames).square(), known).item()
