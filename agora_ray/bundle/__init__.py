"""A trained world on disk: its spec, its levels and its parts. Reading one needs no torch."""

from agora_ray.bundle.folder import SHIPPED, Bundle, Part, load_bundle, save_bundle

__all__ = ["SHIPPED", "Bundle", "Part", "load_bundle", "save_bundle"]
