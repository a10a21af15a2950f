"""A trace as HTML: a still picture, and the script that puts the stepper in its place."""

import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from pyloop._display.markup import RED, badge, block, duration, faint, paragraph
from pyloop._words import count
from pyloop.tracing._contents import Contents, Track
from pyloop.tracing._stepper.payload import pack
from pyloop.tracing._stepper.steps import Story
from pyloop.tracing._stepper.still import events_table, timeline_image

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>pyloop trace</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,"></head>
<body style="max-width:1100px;margin:24px auto;padding:0 16px">{}</body></html>
"""


@functools.cache
def _script() -> str:
    def read(name: str) -> str:
        return Path(__file__).with_name(name).read_text("utf-8")

    template = json.dumps(f"<style>{read('stepper.css')}</style>{read('stepper.html')}")
    template = template.replace("<", r"\u003c")  # no sanitizer can mistake it for markup
    return f"const TEMPLATE = {template};\n{read('timeline.js')}{read('stepper.js')}"


def stepper_html(contents: Contents) -> str:
    story, warning = Story(contents.timeline), contents.warning
    notice = paragraph(f"{badge('Warning', RED)} {warning}") if warning else ""
    if len(story.steps) == 1:
        return block(paragraph("This trace is empty: no pyloop ran while it was on."), notice)
    title = f"<b>{count(len(story.events), 'callback')}</b> in {duration(story.span_ms)}. "
    hint = faint("Where scripts may run, this is a stepper: trust the notebook, or run the cell.")
    still = block(paragraph(title + hint), notice, timeline_image(story), events_table(story))
    data = pack(story, warning)
    key = hashlib.sha256(data.encode()).hexdigest()[:16]
    return (
        f'<div data-pyloop-trace="{key}">{still}</div>'
        f'<script>(() => {{\n"use strict";\n{_script()}mountAll("{key}", "{data}");\n}})()</script>'
    )


def as_document(html: str) -> str:
    return _PAGE.format(html)


def write(path: Path, tracks: Iterable[Track]) -> None:
    """A page shows one track, so it takes the busiest."""
    busiest = max(tracks, key=lambda track: track.contents.event_count)
    path.write_text(as_document(stepper_html(busiest.contents)), encoding="utf-8")
