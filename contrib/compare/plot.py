"""Latency and bandwidth by message size, as an SVG picture with logarithmic axes."""

from math import ceil, floor, log2, log10

import beds
import contenders
from common import size_text
from samples import Samples

COLOURS = {"verbena": "#6a3d9a", "openib": "#e08214", "ucx": "#1b9e77"}
PANELS = {"sweep-latency": "latency, µs (lower is better)", "sweep-bandwidth": "bandwidth, MiB/s"}
WIDTH, HEIGHT = 440, 290  # of a panel, with its margins
LEFT, RIGHT, TOP, BOTTOM = 62, 412, 34, 254
LEGEND_HEIGHT = 30


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{words}</text>'


def stroke(points: list[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def curve(name: str, points: list[tuple[float, float]]) -> str:
    return stroke(points, COLOURS[name], 2.5 if name == "verbena" else 1.5)


def panel(title: str, series: dict[str, dict[int, float]]) -> list[str]:
    values = [value for points in series.values() for value in points.values()]
    last_power = max(1, ceil(log2(max(max(points) for points in series.values()))))
    low = floor(log10(min(values)))
    high = max(low + 1, ceil(log10(max(values))))

    def x_of(size: float) -> float:
        return LEFT + (RIGHT - LEFT) * log2(size) / last_power

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (log10(value) - low) / (high - low)

    parts = [text((LEFT + RIGHT) / 2, TOP - 12, title, style=' font-weight="bold"')]
    for value in (10.0**power for power in range(low, high + 1)):
        parts.append(stroke([(LEFT, y_of(value)), (RIGHT, y_of(value))], "#ddd", 1))
        parts.append(text(LEFT - 6, y_of(value) + 4, f"{value:,g}", "end"))
    for size in (1 << power for power in range(0, last_power + 1, 4)):
        parts.append(stroke([(x_of(size), TOP), (x_of(size), BOTTOM)], "#ddd", 1))
        parts.append(text(x_of(size), BOTTOM + 16, size_text(size)))
    for name, points in reversed(series.items()):
        parts.append(curve(name, [(x_of(size), y_of(value)) for size, value in points.items()]))
    return parts


def legend(y: float) -> list[str]:
    parts = []
    for index, (name, title) in enumerate(contenders.TITLES.items()):
        x = WIDTH - 160 + 115 * index
        parts += [curve(name, [(x, y - 4), (x + 26, y - 4)]), text(x + 32, y, title, "start")]
    return parts


def render(samples: Samples) -> str:
    """Returns "" if no sweep was measured."""
    parts: list[str] = []
    height = 0
    for bed in beds.NAMES:
        drawn = len(parts)
        for column, (figure, title) in enumerate(PANELS.items()):
            series = {name: points for name in contenders.NAMES
                      if (points := samples.medians_by_size(bed, name, figure))}
            if series:
                parts += [f'<g transform="translate({column * WIDTH} {height})">',
                          *panel(f"{beds.TITLES[bed]}: {title}", series), "</g>"]
        height += HEIGHT if len(parts) > drawn else 0
    if not parts:
        return ""
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" '
        f'height="{height + LEGEND_HEIGHT}" font-family="sans-serif" font-size="12">',
        "<title>Latency and bandwidth by message size</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        *parts, *legend(height + 10), "</svg>\n"])
