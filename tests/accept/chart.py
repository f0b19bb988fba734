"""Draws the trace of a load run, for the docs."""

import numpy as np

LEFT, WIDTH, HEIGHT, PITCH = 44, 720, 110, 160


def draw_trace(report):
    """SVG. In each second it shows the player who fared worst."""
    frames, gaps = (
        np.array([player["by_second"][key] for player in report["players"]])
        for key in ("distinct_frames", "longest_gap_ms")
    )
    panels = (
        panel(0, "Distinct frames in each second, for the player with fewest", frames.min(0), 35, 29),
        panel(1, "Longest gap between frames in each second, ms, for any player", gaps.max(0), 200, 100),
    )
    size = f'width="{LEFT + WIDTH + 30}" height="{2 * PITCH + 6}"'
    page = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([page, f'<rect {size} fill="white"/>', *panels, "</svg>\n"])


def panel(row, title, values, top, mark):
    top = max(top, int(np.ceil(values.max())))
    points = " ".join(f"{i * WIDTH / len(values):.1f},{HEIGHT * (1 - v / top):.1f}" for i, v in enumerate(values))
    parts = [f'<g transform="translate({LEFT},{26 + row * PITCH})"><text y="-8" font-weight="bold">{title}</text>']
    for level in (0, mark, top):
        y = round(HEIGHT * (1 - level / top))
        parts.append(f'<path d="M0,{y}h{WIDTH}" stroke="{"#c0392b" if level == mark else "#ccc"}"/>')
        parts.append(f'<text x="-6" y="{y + 4}" text-anchor="end">{level}</text>')
    for second in range(0, len(values) + 1, 120):
        x = round(second * WIDTH / len(values))
        parts.append(f'<text x="{x}" y="{HEIGHT + 16}" text-anchor="middle">{second // 60} min</text>')
    return "\n".join([*parts, f'<polyline points="{points}" fill="none" stroke="#1f5fa8"/></g>'])
