"""Draws what `pprof -traces -unit=B` prints as a flame graph that needs no script to be read."""

import re
from collections import Counter
from html import escape

WIDTH = 800
ROW = 22
LETTER = 7.3
COLOURS = ("#f2b880", "#f0a070", "#f5cf87")


def bytes_by_stack(traces: str) -> Counter[tuple[str, ...]]:
    """Each stack from main inward, and every beginning of one."""
    totals: Counter[tuple[str, ...]] = Counter()
    for size, frames in re.findall(r"^ *(\d+)B +(.*?)\n-----", traces, re.M | re.S):
        stack = frames.split()[::-1]
        stack = stack[stack.index("main") :]
        for depth in range(1, len(stack) + 1):
            totals[tuple(stack[:depth])] += int(size)
    return totals


def draw(traces: str) -> str:
    totals = bytes_by_stack(traces)
    height = ROW * max(map(len, totals))
    next_left: dict[tuple[str, ...], float] = {(): 0}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="monospace" font-size="12">'
    ]
    for number, (stack, size) in enumerate(sorted(totals.items())):
        width = WIDTH * size / totals["main",]
        left = next_left[stack] = next_left[stack[:-1]]
        next_left[stack[:-1]] += width
        top = height - ROW * len(stack)
        label = f"{stack[-1]} {size / 2**20:.0f} MB"
        shown = label if len(label) * LETTER < width - 6 else stack[-1][: int((width - 6) / LETTER)]
        parts.append(
            f'<g><title>{escape(label)}</title><rect x="{left:.1f}" y="{top}"'
            f' width="{width - 1:.1f}" height="{ROW - 1}" fill="{COLOURS[number % len(COLOURS)]}"/>'
            f'<text x="{left + 4:.1f}" y="{top + 15}">{escape(shown)}</text></g>'
        )
    return "\n".join([*parts, "</svg>\n"])
