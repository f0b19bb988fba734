"""Lessons in what things look like: the codec, the stamps, the renderer, and then all of them together."""

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.codec import Codec, Drawing, need_of
from agora_ray.models.device import fast_dtype
from agora_ray.models.history import KEPT, entry, scrolled
from agora_ray.models.latent import BLOCKS, Allotment, Code, allot, share_out, spread
from agora_ray.models.renderer import Conditioning, Flow, Renderer
from agora_ray.models.stamps import GRAIN, FrozenStamps
from agora_ray.training.crops import CROP, Crop, Crops
from agora_ray.training.lesson import Classroom
from agora_ray.world.prefix import CELL

Size = tuple[int, int]

_CROPS, _WINDOWS = 24, 3  # To a batch.
_RATES = (1, 3.5)  # Packets per cell, in a batch of crops. Those are busier than whole windows, which get one.
_STILL = 0.03  # The weight of the still picture's own error.
_ROWS = 1.5  # Per cell, in a batch of crops.


def _pixel_loss(drawing: Drawing, pixels: Tensor) -> Tensor:
    """The still picture counts a little too. Otherwise a block that always gets a packet would always need one."""
    first = pixels[..., : drawing.still.shape[-1]]
    return F.mse_loss(drawing.pixels().float(), pixels) + _STILL * F.mse_loss(drawing.still.float(), first)


class _PictureLesson:
    def __init__(self, room: Classroom, mix: Mapping[str, float] | None = None) -> None:
        self.room, self.crops = room, Crops(room, mix)
        self.codec: Codec = room.networks["codec"]
        self.renderer: Renderer = room.networks["renderer"]

    def _mixed_precision(self) -> torch.autocast:
        dtype = fast_dtype(self.room.device)
        return torch.autocast(self.room.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)

    def _allot(self, need: Tensor, size: Size) -> Allotment:
        """Crops pool their packets, as the parts of one window would."""
        if size != CROP:
            return allot(need)
        cells = need.numel() // BLOCKS
        return share_out(need.view(1, -1), int(cells * _ROWS), int(cells * self.room.rng.uniform(*_RATES)))

    def _encode(self, frames: Tensor, size: Size) -> tuple[Code, Tensor]:
        """The code of true frames, and the need by which its packets were allotted."""
        blocks, tokens = self.codec.read(frames)
        with torch.no_grad():
            need = need_of(self.codec.decoder.still(self.codec.writer.base(tokens)), self.codec.pixels(frames))
        # Autocast must not keep the copies of weights that it made just now, since they carry no gradient.
        torch.clear_autocast_cache()
        return self.codec.writer(tokens, blocks, self._allot(need, size)), need

    def _error(self, code: Code, frames: Tensor, past: Tensor | None = None) -> Tensor:
        return _pixel_loss(self.codec.decoder.draw(code, past), self.codec.pixels(frames))

    def _no_past(self, count: int, size: Size, length: int) -> Tensor:
        return torch.zeros(count, size[1] // CELL, size[0] // CELL, length, KEPT, device=self.room.device)

    def _past(self, crops: list[Crop], size: Size, length: int, bases_of: Callable[[list[Crop]], Tensor]) -> Tensor:
        """A history for each crop, but for the share that goes without."""
        history, recorded = self._no_past(len(crops), size, length), max(len(each.prefixes) for each in crops) - 1
        kept = int(len(crops) * (1 - self.room.history_dropout) + self.room.rng.random())
        if not (wanted := [(row, age) for row in range(kept) for age in range(min(length, recorded))]):
            return history
        earlier = [crops[row].earlier(min(age + 1, crops[row].update)) for row, age in wanted]
        with torch.no_grad():
            made = entry(bases_of(earlier))
        torch.clear_autocast_cache()
        for (row, age), then, cells in zip(wanted, earlier, made, strict=True):
            if age < crops[row].update:
                x, y = ((then.clip.origins[crops[row].update] - then.clip.origins[then.update]) // CELL).tolist()
                # A clip is shorter than a large model's history, so its oldest update stands in for those before it.
                last = self.room.rng.integers(age, length) if age == recorded - 1 else age
                history[row, :, :, age : last + 1] = scrolled(cells, x, y)[:, :, None]
        return history


class CodecLesson(_PictureLesson):
    @property
    def modules(self) -> list[nn.Module]:
        return [self.codec]

    def losses(self) -> dict[str, Tensor]:
        crops = self.crops.draw(_CROPS * self.room.batch_scale, CROP)
        frames = self.crops.frames(crops, CROP)
        with self._mixed_precision():
            past = self._past(crops, CROP, self.codec.config.memory, self._bases)
            return {"pixels": self._error(self._encode(frames, CROP)[0], frames, past)}

    def _bases(self, crops: list[Crop]) -> Tensor:
        return self.codec.writer.base(self.codec.read(self.crops.frames(crops, CROP))[1])


class StampLesson(_PictureLesson):
    """Gives the stamps a start: a linear probe, thrown away afterwards, has to read the frames off the canvas."""

    def __init__(self, room: Classroom) -> None:
        super().__init__(room)
        probe = nn.Linear(self.renderer.stamps.channels, GRAIN * GRAIN * 3, device=room.device)
        self.probe = room.aids.setdefault("probe", probe)
        self.modules = [self.renderer.stamps, self.probe]

    def losses(self) -> dict[str, Tensor]:
        crops = self.crops.draw(16 * self.room.batch_scale, CROP)
        read = self.probe(self.renderer.stamps(self.crops.prefix(crops, CROP), CROP))
        made = read.unflatten(-1, (GRAIN, -1)).transpose(3, 4).flatten()
        return {"probe": F.mse_loss(made, self.crops.frames(crops, CROP).flatten() / 127.5 - 1)}


class RendererLesson(_PictureLesson):
    """Flow matching on the codec's latents, with the model's own earlier latents as its history."""

    def __init__(self, room: Classroom, mix: Mapping[str, float] | None = None) -> None:
        super().__init__(room, mix)
        self.modules = [child for child in self.renderer.children() if child is not self.renderer.stamps]
        self._freeze_stamps()

    def losses(self) -> dict[str, Tensor]:
        crops, size = self._draw()
        with self._mixed_precision():
            with torch.no_grad():
                code, need = self._encode(self.crops.frames(crops, size), size)
            return self._match(crops, size, code, need)

    def _freeze_stamps(self) -> None:
        stamps = self.renderer.stamps
        self.frozen = FrozenStamps(stamps) if self.room.device.type == "cpu" else torch.no_grad()(stamps.forward)

    def _draw(self) -> tuple[list[Crop], Size]:
        # Crops teach more for their cost, but attention has to meet whole windows too.
        if self.room.rng.random() < 0.15:
            return self.crops.whole(_WINDOWS * self.room.batch_scale)
        return self.crops.draw(_CROPS * self.room.batch_scale, CROP), CROP

    def _match(self, crops: list[Crop], size: Size, code: Code, need: Tensor) -> dict[str, Tensor]:
        clean, (time, chance) = spread(code).detach(), torch.rand(2, len(crops), device=self.room.device)
        time = time * (chance < 0.5)  # Often 0, which is where a one-step solver works.
        flow = Flow(torch.lerp(torch.randn_like(clean), clean, time[:, None, None, None]), time)
        given = self._condition(crops, size, self._history(crops, size))
        tokens = self.renderer(given, flow)
        made = self.renderer.writer(tokens, given.blocks, code.allotment)
        return {
            "latent": F.mse_loss(made.base, code.base) + F.mse_loss(made.detail, code.detail),
            "need": F.mse_loss(self.renderer.need(tokens, given.blocks), need),
        }

    def _condition(self, crops: list[Crop], size: Size, history: Tensor, live: bool = False) -> Conditioning:
        prefix = self.crops.prefix(crops, size)
        canvas = self.renderer.stamps(prefix, size) if live else self.frozen(prefix, size)
        return self.renderer.condition(canvas, self.renderer.tokens.pack(prefix, 16), history)

    def _history(self, crops: list[Crop], size: Size) -> Tensor:
        length = self.renderer.config.history

        def bases_of(earlier: list[Crop]) -> Tensor:
            given = self._condition(earlier, size, self._no_past(len(earlier), size, length))
            return self.renderer.writer.base(self.renderer(given))

        return self._past(crops, size, length, bases_of)


class WindowLesson(RendererLesson):
    """The same on whole windows alone, as Agora-2 trains."""

    WINDOWS = 8

    def _draw(self) -> tuple[list[Crop], Size]:
        return self.crops.whole(self.WINDOWS)


class JointLesson(RendererLesson):
    """The renderer and the decoder together, on the error of the pixels that a player would see."""

    def __init__(self, room: Classroom) -> None:
        super().__init__(room)
        self.modules = [self.renderer, self.codec]
        self._steps = 0

    def losses(self) -> dict[str, Tensor]:
        self._steps += 1
        if self._steps % 100 == 0:
            self._freeze_stamps()
        crops, size = self._draw()
        frames = self.crops.frames(crops, size)
        with self._mixed_precision():
            # Some steps go through the encoder, which keeps codec and flow on the same latents.
            if self._steps % 8 == 0:
                code, need = self._encode(frames, size)
                matched = self._match(crops, size, code, need)
                return {"codec": self._error(code, frames), **{name: 0.01 * loss for name, loss in matched.items()}}
            # The stamps go on learning on others, or rare poses would stay faint.
            live = size == CROP and self._steps % 4 == 1
            given = self._condition(crops, size, self._history(crops, size), live)
            tokens = self.renderer(given)
            need = self.renderer.need(tokens, given.blocks)
            code = self.renderer.writer(tokens, given.blocks, self._allot(need.detach(), size))
            drawing, pixels = self.codec.decoder.draw(code), self.codec.pixels(frames)
        return {
            "pixels": _pixel_loss(drawing, pixels),
            "need": 0.01 * F.mse_loss(need, need_of(drawing.still, pixels)),
        }
