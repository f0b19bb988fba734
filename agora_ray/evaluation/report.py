"""A page to look at: the scores, and true and generated clips side by side."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from agora_ray.evaluation.pictures import Footage, psnr
from agora_ray.files import replacing

_SHOWN = 4
_STYLE = "body{font:16px system-ui;margin:2rem}td{padding:.1rem 1rem .1rem 0}img{width:min(100%,1280px)}"


def write_report(folder: Path, scores: Mapping[str, Mapping[str, float | None]], footage: Footage | None) -> None:
    page = [f'<!doctype html><meta charset="utf-8"><title>agora eval</title><style>{_STYLE}</style>']
    for part, values in scores.items():
        rows = (
            f"<tr><td>{escape(key)}<td>{'-' if value is None else round(value, 4)}" for key, value in values.items()
        )
        page += [f"<h2>{part}</h2><table>", *rows, "</table>"]
    if footage:
        with replacing(folder / "clips.npz") as draft, draft.open("wb") as file:
            np.savez(file, truth=footage.truth, generated=footage.generated)
        quality = list(map(psnr, footage.generated, footage.truth))
        for title, clips in (("First clips", range(len(quality))), ("Worst clips", np.argsort(quality).tolist())):
            page.append(f"<h2>{title}: true on the left, generated on the right</h2>")
            for clip in clips[:_SHOWN]:
                first, *rest = map(Image.fromarray, np.concatenate([footage.truth[clip], footage.generated[clip]], 2))
                first.save(folder / f"clip-{clip}.png", save_all=True, append_images=rest, duration=100)
                page.append(f'<p>{quality[clip]:.1f} dB<br><img src="clip-{clip}.png" alt="clip {clip}">')
    with replacing(folder / "report.html") as draft:
        draft.write_text("\n".join(page), encoding="utf-8")
