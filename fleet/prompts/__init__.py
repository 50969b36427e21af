"""Every prompt that Fleet writes, as Jinja files in this folder."""

import functools
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment

    from fleet.types.thread import Thread

THREAD_CHARACTERS = 16_000
# The forms that a thread is cut to, largest first: its runs, the items of a list, and the longest text.
_THREAD_FORMS = (
    *((8, 20, characters) for characters in (12_000, 6000, 3000, 1500, 700)),
    *((runs, 10, 500) for runs in (8, 6, 4)),
    (3, 5, 400),
    (2, 5, 300),
    (2, 3, 150),
    (1, 3, 150),
    (1, 1, 100),
)


def render(name: str, /, **values: object) -> str:
    """Fill in `<name>.j2`. Values are inserted as they are and never read as a template."""
    return _environment().get_template(f"{name}.j2").render(values).strip()


def delimit(text: str, tag: str) -> str:
    """Wrap text from a user, tool or worker in tags that it cannot close. The text is not altered."""
    if "</" in text:
        tag += "-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    return f"<{tag}>\n{text}\n</{tag}>"


def excerpt(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters, keeping its start and end and marking the gap."""
    if len(text) <= limit:
        return text
    head, tail = limit * 2 // 3, max(1, limit // 3)
    return f"{text[:head]}\n[… {len(text) - head - tail:,} characters left out …]\n{text[-tail:]}"


def fit_thread(thread: "Thread", limit: int) -> "Thread":
    """Return the largest form of a thread whose text fits in `limit` characters, or else the smallest."""
    for runs, items, characters in _THREAD_FORMS:
        form = thread.newest(runs).shortened(characters, items)
        if len(render("thread", thread=form)) <= limit:
            break
    return form


def _thread_text(thread: "Thread", limit: int) -> str:
    limit = min(limit, THREAD_CHARACTERS)
    return render("thread", thread=fit_thread(thread, limit))[:limit]


@functools.cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Folding constants costs more at launch than it saves in a run.
    )
    environment.filters.update(data=delimit, excerpt=excerpt, thread_text=_thread_text)
    return environment
