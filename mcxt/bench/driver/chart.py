"""Draws the README's chart: a panel of bars for each of a few workloads."""

from html import escape

from .comparison import Comparison
from .report import number

# By table and row: real programs, then palloc, then memory.
_PANELS = {
    ("libpg_query", "libpg_query, ms"): "libpg_query parses SQL, ms",
    ("programs", "jansson released by reset, ms"): "jansson, freed by a reset, ms",
    ("programs", "Lua, ms"): "Lua, freeing as it goes, ms",
    ("shared", "per row"): "10 chunks, then reset, ns each",
    ("large", "join"): "Hash join of 4 million rows, ns each",
    ("shared", "churn AllocSet"): "Free and replace at random, ns",
    ("held", "phases of 16 MB from 24 to 3,000 bytes"): "16 MB of one size, then the next, MB",
    ("held", "50,000 entries drifting from 16 to 850 bytes"): "Entries whose size drifts, MB",
    ("held", "100 idle threads after 8 MB each (settled)"): "100 threads gone idle, MB",
}
_SHOWN = ("mcxt", "stock", "PostgreSQL 18", "glibc", "mimalloc 2", "mimalloc 3", "APR")
_ACROSS = 3
_PANEL_WIDTH = 290
_LABEL_WIDTH = 96
_LONGEST_BAR = 140
_LINE = 17
_TOP = 40
_MARGIN = 12

# A peer this many times slower than the panel's median would flatten every other bar.
_CUT_OFF = 3

_STYLE = (
    "text{font:12px sans-serif;fill:#24292f}.title{font-weight:bold}.end{text-anchor:end}"
    ".peer{fill:#afb8c1}.mcxt{fill:#0969da}.cut{stroke:#fff;stroke-width:3}"
)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def _panel(title: str, times: dict[str, float], left: int, top: int) -> list[str]:
    ordered = sorted(times.items(), key=lambda item: item[1])
    full_scale = min(ordered[-1][1], _CUT_OFF * ordered[len(ordered) // 2][1])
    x = left + _LABEL_WIDTH
    parts = [_text(left, top + 12, title, "title")]
    for index, (name, time) in enumerate(ordered, start=1):
        y = top + index * _LINE + 3
        width = _LONGEST_BAR * min(1, time / full_scale)
        style = "mcxt" if name.startswith("mcxt") else "peer"
        parts += [
            _text(x - 6, y + 10, name, "end title" if style == "mcxt" else "end"),
            f'<rect x="{x}" y="{y}" width="{width:.1f}" height="12" class="{style}"/>',
            _text(x + width + 4, y + 10, number(time)),
        ]
        if time > full_scale:
            parts.append(f'<path d="M{x + width - 12:.0f} {y - 1}l-6 14" class="cut"/>')
    return parts


def draw(comparisons: list[Comparison]) -> str:
    """Returns SVG with the panels whose workloads were measured."""
    tables = {each.key: each for each in comparisons if not each.effort.counted}
    panels = [
        (title, {column: values[column] for column in _SHOWN if column in values})
        for (key, row), title in _PANELS.items()
        if key in tables and "mcxt" in (values := tables[key].values(row))
    ]
    panel_height = (max((len(bars) for _, bars in panels), default=0) + 2) * _LINE
    width = _ACROSS * _PANEL_WIDTH + _MARGIN
    height = _TOP + -(-len(panels) // _ACROSS) * panel_height
    heading = "Shorter is better. Top: real programs. Middle: palloc. Bottom: resident memory."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img">',
        f"<title>mcxt beside other allocators</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(_MARGIN, 22, heading),
    ]
    for index, (title, times) in enumerate(panels):
        down, across = divmod(index, _ACROSS)
        parts += _panel(title, times, _MARGIN + across * _PANEL_WIDTH, _TOP + down * panel_height)
    return "\n".join([*parts, "</svg>\n"])
