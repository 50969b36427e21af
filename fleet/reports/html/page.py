"""Rendering an HTML page from its template.

Every value is escaped, and a content security policy lets the page run and load only its own inline files.
"""

import base64
import functools
import hashlib
import json
from pathlib import Path

import jinja2

from fleet.prompts import excerpt
from fleet.reports.run import cost
from fleet.reports.text import count, one_line, printable

HERE = Path(__file__).parent


def render_page(name: str, /, **values: object) -> str:
    """Return a whole page, with its style sheet and script inlined."""
    style, script = ((HERE / "static" / file).read_text("utf-8") for file in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    template = _environment().get_template(f"{name}.html.j2")
    return printable(template.render(values, style=style, script=script, policy=policy))


def duration(seconds: float) -> str:
    """Format seconds for reading, as in "850 ms", "4.2 s" or "3 min 5 s"."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        as_text=_as_text,
        cost=cost,
        counted=count,
        duration=duration,
        excerpt=excerpt,
        one_line=one_line,
        thousands="{:,}".format,
    )
    return environment
