"""The configs of the renderer and the codec, and the tensors that each config calls for."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError
from agora_ray.inference.format_1.sprites import GRAIN, GROUP, atlas_cells
from agora_ray.inference.format_1.windows import CELL
from agora_ray.validation import build
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import SEATS
from agora_ray.world.tables import tables
from agora_ray.world.view import TICKS_PER_UPDATE

# A latent gives each cell a base. A cell has four blocks, and a block can take up to `LEVELS` packets of detail.
BASE, BLOCKS, LEVELS, PACKET = 6, 4, 6, 25
SPREAD = BASE + BLOCKS * LEVELS * PACKET  # A cell's base, and every packet that it could take.
KEPT = BASE + 1  # In a history: a cell's base and then a 1, or all zeros where nothing is known.
HINT = 32  # What a cell's token tells each of its blocks.

Width = Annotated[int, Field(ge=4, le=8192)]
Count = Annotated[int, Field(ge=1, le=32)]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Format1RendererConfig:
    width: Width
    blocks: Annotated[int, Field(ge=0, le=32)]
    temporal: tuple[int, ...]  # The blocks that also attend to the history.
    heads: Count
    head_width: Width
    mlp_width: Width
    prefix_width: Width
    stamp_channels: Count
    stem_width: Width
    history: Count  # Latents kept per view.
    steps: Count  # Of the solver.

    def shapes(self, spec: WorldSpec) -> Shapes:
        width, inner, looks = self.width, self.heads * self.head_width, tables(spec)
        values = TICKS_PER_UPDATE * self.stamp_channels * (CELL // 2 // GRAIN) ** 2
        planes, cells = self.stamp_channels + 1, int(atlas_cells(looks).sum())
        poses = int(looks.look_facings @ looks.look_frames) + 1 + len(spec.environments) * (SEATS + 1)
        shapes: Shapes = {
            "stamps.atlas": (planes, cells),
            "stamps.atlas_steps": (planes, -(-cells // GROUP)),
            "stamps.filters": (GRAIN**2, planes, 4 * planes),
            "tokens.pose.weight": (poses, self.prefix_width // (2 * TICKS_PER_UPDATE)),
            **_linear("tokens.motion", 2, self.prefix_width),
            **_linear("stem.0.block", values, self.stem_width),
            **_linear("stem.0.cell", BLOCKS * self.stem_width, width),
            **_gated("stem.1", width, self.mlp_width),
            **_linear("noisy", SPREAD + 2, width, bias=False),
            **_linear("need.energy", values, 16),
            **_linear("need.block", 4, 16, bias=False),
            **_linear("need.cell", width, BLOCKS * 16),
            **_linear("need.out", 16, 1),
            **_linear("worth.energy", values + HINT, 64),
            **_linear("worth.mlp.first", 16 + HINT + 1, 64),
            **_linear("worth.mlp.second", 64, 1 + LEVELS),
            **_linear("writer.head", width, BASE),
            **_linear("writer.cell", width, BLOCKS * HINT, bias=False),
            **_linear("writer.block", values + HINT, LEVELS * PACKET),
        }
        for index in range(self.blocks):
            shapes |= _linear(f"blocks.{index}.qkv", width, 3 * inner)
            shapes |= _linear(f"blocks.{index}.prefix", self.prefix_width, 2 * inner)
            shapes |= _linear(f"blocks.{index}.out", inner, width)
            shapes |= _gated(f"blocks.{index}.mlp", width, self.mlp_width)
        for index in self.temporal:
            shapes |= _temporal(f"temporal.{index}", width, self.heads, self.history)
        return shapes


@dataclass(frozen=True)
class Format1CodecConfig:
    scale: Annotated[int, Field(ge=1, le=4)]  # Pixels of the video per pixel of the map.
    encoder_width: Width
    waves: Width
    lattice: Annotated[int, Field(ge=1, le=65536)]  # Its rows.
    still_width: Width
    still_layers: Count
    detail_width: Width
    detail_layers: Count
    backbone: Literal[0, 384, 768, 1024] = 0  # The encoder's.
    memory: Annotated[int, Field(ge=0, le=31)] = 0  # How many earlier latents the decoder attends to.

    def shapes(self, spec: WorldSpec) -> Shapes:
        """The decoder's alone."""
        still, detail, values = self.still_width, self.detail_width, (CELL // 2 * self.scale) ** 2 * 3
        shapes: Shapes = {
            "lattice.table": (self.lattice, still),
            **_linear("direct", BASE, still),
            **_linear("phases", BASE, self.waves),
            **_linear("waves", self.waves, still, bias=False),
            **(_temporal("temporal", still, 8, self.memory) if self.memory else {}),
            **_linear(f"ground.{self.still_layers}", still, BLOCKS * values),
            **_linear("expected", values, LEVELS * PACKET),
            **_linear("read", LEVELS * (PACKET + 1) + values, detail),
            **_linear("change", detail, TICKS_PER_UPDATE * values),
        }
        for index in range(self.still_layers):
            shapes |= _gated(f"ground.{index}", still, still)
        for index in range(self.detail_layers):
            shapes |= _gated(f"detail.{index}", detail, detail)
        for index in range(self.detail_layers - 1):
            shapes |= _linear(f"exchanges.{index}.tell", detail, 32)
            shapes |= _linear(f"exchanges.{index}.hear", 4 * 32, detail, bias=False)
        return {f"decoder.{key}": shape for key, shape in shapes.items()}


Config = TypeVar("Config", Format1RendererConfig, Format1CodecConfig)


def checked_config(bundle: Bundle, spec: WorldSpec, name: str, kind: type[Config], unused: tuple[str, ...]) -> Config:
    """That of a part whose tensors fit it, apart from those whose names start with one of `unused`."""
    part = bundle.parts[name]
    found = {key: tensor.shape for key, tensor in part.tensors.items() if not key.startswith(unused)}
    try:
        config = build(kind, part.config, "config")
        wanted = config.shapes(spec)
        for key in sorted(found.keys() | wanted.keys()):
            if (has := found.get(key, "missing")) != (wants := wanted.get(key, "no such tensor")):
                raise AgoraError(f"{key!r} is {has} where the config calls for {wants}")
    except AgoraError as error:
        message = f"cannot load the bundle {bundle.path}: its {name} does not fit its config ({error})"
        raise AgoraError(message) from error
    return config


def _linear(name: str, inputs: int, outputs: int, bias: bool = True) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), **({f"{name}.bias": (outputs,)} if bias else {})}


def _gated(name: str, width: int, inner: int) -> Shapes:
    inward = _linear(f"{name}.gate", width, inner) | _linear(f"{name}.value", width, inner)
    return inward | _linear(f"{name}.out", inner, width)


def _temporal(name: str, width: int, heads: int, length: int) -> Shapes:
    query, out = _linear(f"{name}.query", width, heads * KEPT), _linear(f"{name}.out", heads * KEPT, width, bias=False)
    return {**query, **out, f"{name}.recency": (length, heads)}
