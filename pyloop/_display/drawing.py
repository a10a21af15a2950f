"""SVG pictures, delivered as images because sanitizers keep those."""

import base64
import html

# An image cannot inherit the page's colours, so it brings a background that suits its text.
_STYLE = (
    "svg{color:#24292f;font:12px system-ui,sans-serif}.paper{fill:#fff}text{fill:currentColor}"
    ".faint{opacity:.7}.bold{font-weight:600}.mono{font-family:ui-monospace,monospace}"
    "@media(prefers-color-scheme:dark){svg{color:#e2e6ea}.paper{fill:#111}}"
)
RULE = "#8884"


class Drawing:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._parts: list[str] = []

    def box(self, x: float, y: float, width: float, height: float, fill: str, r: int = 0) -> None:
        self._parts.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{r}" '
            f'fill="{fill}"/>'
        )

    def path(self, outline: str, stroke: str, width: float = 1) -> None:
        self._parts.append(
            f'<path d="{outline}" fill="none" stroke="{stroke}" stroke-width="{width}" '
            'stroke-linejoin="round"/>'
        )

    def text(self, x: float, y: float, text: str, anchor: str = "start", look: str = "") -> None:
        """Write printable text, centred on `y`. `look` is any of faint, bold and mono."""
        self._parts.append(
            f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" class="{look}">'
            f"{html.escape(text)}</text>"
        )

    def image(self, description: str) -> str:
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width}" height="{self.height}" '
            f'viewBox="0 0 {self.width} {self.height}"><style>{_STYLE}</style>'
            f'<rect class="paper" width="100%" height="100%" rx="6"/>{"".join(self._parts)}</svg>'
        )
        return (
            f'<img alt="{html.escape(description)}" style="max-width:100%;display:block;margin:0" '
            f'src="data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}">'
        )
