"""Picks the renderer that a bundle needs."""

from agora_ray.bundle import Bundle
from agora_ray.inference.format_1.renderer import Format1Renderer
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.models.device import find_device

AnyRenderer = ViewRenderer | Format1Renderer


def renderer_of(bundle: Bundle, device: str = "cpu", steps: int | None = None) -> AnyRenderer:
    """`steps` are the solver's, in place of the bundle's own. Format 1 keeps its own."""
    return (
        Format1Renderer(bundle, find_device(device))
        if bundle.format == 1
        else ViewRenderer(bundle, device, steps=steps)
    )
