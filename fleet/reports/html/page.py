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
from fleet.reports.text import count, duration, one_line, printable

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
