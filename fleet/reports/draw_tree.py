"""Drawing a run's progress tree to fit a terminal window."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from fleet.reports.progress_tree import ProgressEntry, ProgressTree
from fleet.reports.run import MARKS
from fleet.reports.text import count, one_line, printable
from fleet.types.messages import Usage

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
COLOURS = {
    "accepted": "green",
    "done": "green",
    "parked": "red",
    "waiting": "yellow",
    "working": "cyan",
    "queued": "dim",
}
_MARKS = {**MARKS, "done": "✔", "queued": "·"}
# Each column, and the narrowest window that has room for it.
_FIGURES = {"attempt": 56, "score": 30, "time": 36, "cost": 64}
_BAR = 20


def draw(tree: ProgressTree, width: int, height: int, now: float, *, moving: bool = True) -> list[Text]:
    """Return at most `height` lines, none wider than `width`. The totals are the last to be left out."""
    run = tree.run
    spinner = SPINNER[int(now * 10) % len(SPINNER)] if moving else "■"
    head = [Text.assemble((f"Run {run.name}", "bold"), "  ", (_safe(run.task), "dim"))]
    if run.doing:
        head.append(Text.assemble((spinner, "cyan"), f" {_safe(run.agent)}: {_safe(run.doing)}"))
    if run.writing:
        head.append(Text.assemble("  ", _streamed_text(*run.writing, width - 2)))
    entries = list(run.descendants())
    # Once the run has ended, its report gives the totals.
    foot = [] if run.ended else [*_download(tree, width), *_totals(run, entries, width, now)]
    room = height - len(head) - len(foot)
    shown = set(entries) if len(entries) <= room else _most_important(entries, room - 1)
    rows = _rows(list(_branches(run, shown, "")), width, now, spinner)
    if len(shown) < len(entries) and room > 0:
        rows.append(Text(f"  and {len(entries) - len(shown):,} more", "dim"))
    lines = [*head, *rows, *foot][-height:]
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return lines


def _most_important(entries: list[ProgressEntry], room: int) -> set[ProgressEntry]:
    """Choose the entries that a person most needs to see, each with its ancestors, to fill `room` rows."""
    shown: set[ProgressEntry] = set()
    for entry in sorted(entries, key=_rank):
        if len(shown) >= room:
            break
        more = {each for each in entry.with_ancestors() if each.parent} - shown
        if len(shown) + len(more) <= room:
            shown |= more
    return shown


def _rank(entry: ProgressEntry) -> tuple[int, float]:
    """Return the sort key: waiting entries first, then active, parked, idle, finished and queued ones."""
    if entry.status == "working":
        return (1 if entry.doing or entry.writing or entry.usage.calls else 3), 0
    return {"waiting": 0, "parked": 2, "queued": 5}.get(entry.status, 4), -(entry.ended or 0)


def _branches(
    parent: ProgressEntry, shown: set[ProgressEntry], prefix: str
) -> Iterator[tuple[str, ProgressEntry]]:
    """Yield each shown entry with the lines of the tree that go before it."""
    children = [child for child in parent.children.values() if child in shown]
    for child in children:
        fork, indent = ("└ ", "  ") if child is children[-1] else ("├ ", "│ ")
        yield (prefix + fork if parent.parent else ""), child
        yield from _branches(child, shown, prefix + indent if parent.parent else "")


def _rows(branches: list[tuple[str, ProgressEntry]], width: int, now: float, spinner: str) -> list[Text]:
    labels = [_label(prefix, entry, spinner) for prefix, entry in branches]
    figures = [_figures(entry, now) for _, entry in branches]
    columns = {
        name: widest
        for name, least in _FIGURES.items()
        if width >= least and (widest := max((len(each[name]) for each in figures), default=0))
    }
    left = max(1, width - sum(size + 2 for size in columns.values()))
    label_width = min(max((label.cell_len for label in labels), default=0), max(24, left // 2))
    for row, cells, (_, entry) in zip(labels, figures, branches, strict=True):
        if has_room := left - label_width >= 12:
            row.truncate(label_width, overflow="ellipsis", pad=True)
        if entry.writing and not entry.ended and left - row.cell_len >= 12:
            row.append("  ").append(_streamed_text(*entry.writing, left - row.cell_len))
        elif entry.doing and left - row.cell_len >= 6:
            row.append(f"  {_safe(entry.doing)}", COLOURS[entry.status] if entry.ended else "")
        elif has_room:
            row.append(f"  {_safe(entry.task)}", "dim")
        row.rstrip()
        row.truncate(left, overflow="ellipsis", pad=True)
        for name, size in columns.items():
            row.append(cells[name].rjust(size + 2), _style(name, entry))
    return labels


def _streamed_text(tool: str, text: str, width: int) -> Text:
    """Return as much of the end of the text as fits, so that it scrolls as it grows."""
    name, shown = f"{_safe(tool)} ".lstrip(), _safe(text)
    if cell_len(name + shown) > width:
        while shown and cell_len(name + shown) >= width:
            shown = shown[1:]
        shown = f"…{shown}"
    return Text.assemble(name, (shown, "dim italic"))


def _label(prefix: str, entry: ProgressEntry, spinner: str) -> Text:
    mark = _MARKS.get(entry.status, spinner), COLOURS[entry.status]
    name = _safe(entry.name), "dim" if entry.status == "queued" else "bold"
    return Text.assemble((prefix, "dim"), mark, " ", name, f" {_safe(entry.agent)}".rstrip())


def _figures(entry: ProgressEntry, now: float) -> dict[str, str]:
    return {
        "attempt": f"try {entry.attempt}" if entry.attempt > 1 else "",
        "score": entry.score,
        "time": "" if entry.started is None else _clock((entry.ended or now) - entry.started),
        "cost": (_money(entry.usage) or f"{_tokens(entry.usage)} tok") if entry.usage.calls else "",
    }


def _style(column: str, entry: ProgressEntry) -> str:
    if column == "score":
        return "green" if entry.status == "accepted" else "red"
    return "yellow" if column == "attempt" else "dim"


def _download(tree: ProgressTree, width: int) -> list[Text]:
    if not tree.download:
        return []
    what, percent = tree.download
    size = max(0, min(_BAR, width - cell_len(what) - 6))
    full = size * percent // 100
    return [
        Text.assemble(f"{_safe(what)} ", ("━" * full, "cyan"), ("─" * (size - full), "dim"), f" {percent}%")
    ]


def _totals(run: ProgressEntry, entries: list[ProgressEntry], width: int, now: float) -> list[Text]:
    statuses: Counter[str] = Counter(entry.status for entry in entries if entry.planned)
    tally = Text(", ").join(
        Text(f"{statuses[status]:,} {status}", colour)
        for status, colour in COLOURS.items()
        if statuses[status]
    )
    if tally.cell_len > width:
        marks = {**_MARKS, "working": "▸"}
        tally = Text("  ").join(
            Text(f"{marks[each]} {statuses[each]:,}", COLOURS[each]) for each in COLOURS if statuses[each]
        )
    spent = [_clock(now - (run.started or now))]
    if (usage := run.usage).calls:
        spent += [_money(usage), f"{_tokens(usage)} tokens", count(usage.calls, "call")]
    cost = Text(" · ".join(filter(None, spent)), "dim")
    if tally and (gap := width - tally.cell_len - cost.cell_len) >= 2:
        return [Text.assemble(tally, " " * gap, cost)]
    return [line for line in (tally, cost) if line]


def _money(usage: Usage) -> str:
    """Return the cost, or nothing if the model is free or has no known price."""
    return f"${usage.usd:,.{2 if usage.usd >= 1 else 4}f}" if usage.usd else ""


def _tokens(usage: Usage) -> str:
    if usage.tokens_unknown:
        return f"{_short_number(usage.tokens)}+" if usage.tokens else "?"
    return _short_number(usage.tokens)


def _short_number(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _safe(text: str) -> str:
    return printable(one_line(text[:1000], 300))
