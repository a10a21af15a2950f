"""A trace as HTML: a still picture, and the script that puts the stepper in its place."""

import functools
import hashlib
import json
from importlib import resources

from pyloop.notebook._html import RED, badge, block, count, duration, faint, paragraph
from pyloop.notebook._payload import pack
from pyloop.notebook._steps import Story
from pyloop.notebook._still import events_table, timeline_image
from pyloop.tracing import Trace

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>pyloop trace</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,"></head>
<body style="max-width:1100px;margin:24px auto;padding:0 16px">{}</body></html>
"""


@functools.cache
def _script() -> str:
    def read(name: str) -> str:
        return resources.files("pyloop.notebook").joinpath(name).read_text("utf-8")

    template = json.dumps(f"<style>{read('stepper.css')}</style>{read('stepper.html')}")
    template = template.replace("<", r"\u003c")  # no sanitizer can mistake it for markup
    return f"const TEMPLATE = {template};\n{read('timeline.js')}{read('stepper.js')}"


def trace_html(trace: Trace) -> str:
    """Return a trace's stepper and timeline, to be placed in any page."""
    story = Story(trace)
    warning = ""
    if trace.dropped:
        warning = (
            f"Incomplete: the trace reached its limit of {trace.limit:,} entries "
            f"and dropped {trace.dropped:,} more."
        )
    notice = paragraph(badge(warning, RED)) if warning else ""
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


def trace_page(trace: Trace) -> str:
    """Return trace_html() as a whole document."""
    return _PAGE.format(trace_html(trace))
