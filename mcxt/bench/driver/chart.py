"""Draws the README's chart: a panel of bars for each of a few shared workloads."""

from html import escape

from .comparison import Comparison
from .report import number

_PANELS = {
    "fill AllocSet 32": "32-byte chunks, reset after each MB",
    "mix": "Mixed sizes, reset after each MB",
    "per row": "10 chunks, then reset",
    "per request": "Create, 300 chunks, delete",
    "churn AllocSet": "Free and replace at random",
    "grow": "Grow by 24 bytes at a time",
}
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


def draw(shared: Comparison) -> str:
    """Returns SVG with the panels whose workloads were measured."""
    panels = [(title, times) for row, title in _PANELS.items() if (times := shared.values(row))]
    panel_height = (len(shared.columns) + 2) * _LINE
    width = _ACROSS * _PANEL_WIDTH + _MARGIN
    height = _TOP + -(-len(panels) // _ACROSS) * panel_height
    heading = (
        "Nanoseconds per operation; shorter is better. mcxt through palloc, in an AllocSet; "
        "each peer in its fastest ordinary way."
    )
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
