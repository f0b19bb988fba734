"""Picks the renderer that a bundle needs."""

from agora_ray.bundle import Bundle
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.scene_renderer import SceneRenderer
from agora_ray.world.entities.spec import EntitySpec

AnyRenderer = ViewRenderer | SceneRenderer


def renderer_of(bundle: Bundle, device: str = "cpu") -> AnyRenderer:
    """Sprites are composited on the CPU, whatever the device."""
    return SceneRenderer.of(bundle) if isinstance(bundle.spec, EntitySpec) else ViewRenderer(bundle, device)
