"""Writes the HTML report of `agora eval --save`: scores, drift by minute, and true and generated clips."""

import base64
import io
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from agora_ray.errors import AgoraError
from agora_ray.evaluation.descriptions import LISTS, explain
from agora_ray.evaluation.drift import INVARIANTS
from agora_ray.evaluation.games import Film
from agora_ray.evaluation.views import CLIPS_SHOWN, KeptClip
from agora_ray.files import in_the_way, write_errors, writing

_PAGE_FILE, _CLIPS_FILE = "report.html", "clips.npz"
_MEMBERS = ["truth.npy", "generated.npy", "covered.npy"]
_MAX_LOSSLESS = 320 * 240  # Pixels in a frame. A lit clip of 640x480 would take over 20 MB as PNG.
_HEAD = '<!doctype html><meta charset="utf-8"><title>agora eval</title>'
_STYLE = """body{font:16px system-ui;margin:2rem}td{padding:.1rem 1rem .1rem 0}
td:first-child{width:15rem;font-family:monospace}td:nth-child(2){width:6.5rem;text-align:right}
img{width:min(100%,1280px);image-rendering:pixelated}svg{width:min(100%,720px);font-size:12px}"""
_STROKES = ('stroke="#1f5fa8"', 'stroke="#c0392b" stroke-dasharray="6 4"', 'stroke="#222" stroke-dasharray="2 3"')


def prepare_folder(folder: Path) -> None:
    """Creates the folder, and refuses one in which a report would replace anything but an earlier report."""
    if folder.is_file():
        raise AgoraError(f"{folder} is a file: the report needs a folder")
    for path in (folder / _PAGE_FILE, folder / _CLIPS_FILE):
        if os.path.lexists(path) and not (path.is_file() and _is_ours(path)):
            raise in_the_way(path)
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)


def _is_ours(path: Path) -> bool:
    if path.name == _PAGE_FILE:
        with path.open("rb") as file:
            return file.read(len(_HEAD)) == _HEAD.encode()
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() == _MEMBERS
    except zipfile.BadZipFile:
        return False


def write_report(folder: Path, title: str, scores: Mapping[str, Mapping[str, Any]], kept: Sequence[KeptClip]) -> None:
    page = _page(title, scores)
    if scores.get("drift", {}).get("psnr_drift") is not None:
        page += _drift_section(scores["drift"]["by_minute"])
    worst = sorted(kept, key=lambda clip: clip.psnr)[: min(CLIPS_SHOWN, len(kept) // 2)]
    others = [clip for clip in kept if clip.number not in {each.number for each in worst}]
    for name, clips in (("First clips", others), ("Worst clips", worst)) if kept else ():
        page.append(f"<h2>{name}: true on the left, generated on the right</h2>")
        for number, psnr, truth, generated, _ in clips[:CLIPS_SHOWN]:
            source = _animation(np.concatenate([truth, generated], 2), lossless=truth[0, ..., 0].size <= _MAX_LOSSLESS)
            page.append(f'<p>Clip {number}: {psnr:.1f} dB<br><img src="{source}" alt="clip {number}">')
    _save(folder, page, list(zip(*kept, strict=True))[2:])


def write_game_report(
    folder: Path,
    title: str,
    scores: Mapping[str, Mapping[str, Any]],
    verdict: Sequence[str],
    films: Sequence[Film],
    clips: Sequence[Film],
) -> None:
    page = _page(title, scores)
    page[2:2] = [f"<pre>{escape(chr(10).join(verdict))}</pre>"]
    for heading, shown in (("Each game running freely", films), ("Recorded states", clips[:CLIPS_SHOWN])):
        page += [f"<h2>{heading}: real on the left, learned on the right</h2>"] * bool(shown)
        for name, true, learned in shown:
            page.append(
                f'<p>{escape(name)}<br><img src="{_animation(np.concatenate([true, learned], 2))}" alt="both games">'
            )
    for part, key in (("simulation", "events"), ("play", "measures")):
        if rows := scores.get(part, {}).get(key):
            cells = [
                rows[0].keys(),
                *([f"{value:.4g}" if isinstance(value, float) else value for value in row.values()] for row in rows),
            ]
            page += [
                f"<h2>{key}</h2><table>",
                *("<tr><td>" + "<td>".join(escape(str(cell)) for cell in row) for row in cells),
                "</table>",
            ]
    longest = [clip for clip in clips if len(clip.true) == max(len(each.true) for each in clips)]
    _save(folder, page, list(zip(*((*clip[1:], np.ones(clip.true.shape[1:3], bool)) for clip in longest), strict=True)))


def _page(title: str, scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    page = [f"{_HEAD}<style>{_STYLE}</style>", f"<h1>{escape(title)}</h1>"]
    for part, values in scores.items():
        figures = ((key, *explain(key, value)) for key, value in values.items() if key not in LISTS)
        rows = ("<tr><td>" + "<td>".join(map(escape, cells)) for cells in figures)
        page += [f"<section><h2>{part}</h2><table>", *rows, "</table></section>"]
    return page


def _save(folder: Path, page: Sequence[str], columns: Sequence[Sequence[np.ndarray]]) -> None:
    prepare_folder(folder)
    # Both files are written before either is renamed, so that a full disk leaves the earlier pair.
    with writing(folder / _PAGE_FILE) as file:
        file.write("\n".join(page).encode(errors="replace"))
        file.flush()
        if columns:
            with writing(folder / _CLIPS_FILE) as clips:
                _write_clips(clips, columns)


def _write_clips(file: BinaryIO, columns: Sequence[Sequence[np.ndarray]]) -> None:
    """As `numpy.savez` would, but without stacking them, which would double the memory that they take."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, clips in zip(_MEMBERS, columns, strict=True):
            header = {"descr": clips[0].dtype.str, "fortran_order": False, "shape": (len(clips), *clips[0].shape)}
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for clip in clips:
                    member.write(clip.tobytes())


def _drift_section(by_minute: Mapping[str, Sequence[float]]) -> Iterator[str]:
    yield "<h2>PSNR by minute, in dB</h2><p>psnr is of one view that streams throughout, and psnr_cold of the same"
    yield "frames from a cold start. Both follow the scene. Drift would show as the first falling below the second.</p>"
    yield from _chart({key: by_minute[key] for key in ("psnr", "psnr_cold")})
    yield "<h2>Broken invariants by minute</h2><p>Ticks that a body spends in a wall or in another body, of"
    yield f"{sum(by_minute['bodies']):,} in the whole run, and hits that the source game would not give, of"
    yield f"{sum(by_minute['hits']):,}.</p>"
    yield from _chart({key: by_minute[key] for key in INVARIANTS})


def _animation(frames: np.ndarray, lossless: bool = True) -> str:
    first, *rest = map(Image.fromarray, frames)
    file, kind = io.BytesIO(), "png" if lossless else "webp"
    options = {"compress_level": 1} if lossless else {"quality": 90, "method": 0}
    first.save(file, kind, save_all=True, append_images=rest, duration=100, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _chart(curves: Mapping[str, Sequence[float]]) -> Iterator[str]:
    values = np.array(list(curves.values()), float)
    low, high = np.floor(values.min()), np.floor(values.max()) + 1
    minutes = values.shape[1]
    xs, ys = np.linspace(50, 700, minutes), 170 - 140 * (values - low) / (high - low)
    yield '<svg viewBox="0 0 720 195" role="img"><path d="M50,30V170H700" fill="none" stroke="#999"/>'
    yield f'<g text-anchor="end"><text x="44" y="34">{high:g}</text><text x="44" y="174">{low:g}</text>'
    yield f'<text x="700" y="188">minute {minutes}</text></g><text x="50" y="188">minute 1</text>'
    for index, (name, row, stroke) in enumerate(zip(curves, ys, _STROKES, strict=False)):
        points = " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, row, strict=True))
        left = 50 + 150 * index  # Of its entry in the legend.
        yield f'<path d="M{left},10h30M{points}" fill="none" stroke-width="2" {stroke}/>'
        yield f'<text x="{left + 36}" y="14">{name}</text>'
    yield "</svg>"
