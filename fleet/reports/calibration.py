"""The result of `fleet calibrate` as text."""

from collections.abc import Iterator

from fleet.reports.text import count, one_line
from fleet.types.messages import Json

_MOST_LISTED = 20
_KINDS = {
    "singles": (
        "SINGLE OUTPUTS",
        {"false_accepts": "labelled fail, but passed", "false_rejects": "labelled pass, but failed"},
    ),
    "pairs": (
        "PAIRS",
        {
            "agreement": "a tie counts as wrong",
            "false_accepts": "the worse output passed",
            "false_rejects": "the better output failed",
        },
    ),
}


def calibration_text(report: Json) -> str:
    size = count(report["examples"], "example")
    if sample := report["sample"]:
        size += f" of {sample['of']:,} (seed {sample['seed']})"
    blocks = [f"{report['grader']} on {report['model']}, rubric {report['rubric']}: {size}"]
    blocks += ["\n".join(_figures(report[kind], *words)) for kind, words in _KINDS.items() if report[kind]]
    blocks.append(f"In no rate: {report['unreadable']:,} unreadable, {report['errored']:,} errored")
    for key, title in (("wrong", "WRONG"), ("ungraded", "NO VERDICT")):
        if report[key]:
            blocks.append("\n".join([title, *_entries(report[key])]))
    return "\n\n".join(blocks)


def _figures(figures: Json, title: str, notes: dict[str, str]) -> Iterator[str]:
    yield f"{title:<24}{'VALUE':>6}  {'95% INTERVAL':<16}COUNT"
    for name, figure in figures.items():
        form = "{:.2f}" if name == "kappa" else "{:.0%}"
        value = "-" if figure["value"] is None else form.format(figure["value"])
        interval = " to ".join(map(form.format, figure["interval"] or ()))
        share = f"{figure['count']}/{figure['of']}" if "of" in figure else ""
        label, note = name.replace("_", " "), notes.get(name, "")
        yield f"{label:<24}{value:>6}  {interval:<16}{share:<9} {note}".rstrip()


def _entries(entries: list[Json]) -> Iterator[str]:
    for entry in entries[:_MOST_LISTED]:
        name = one_line(entry["name"])
        if verdicts := entry["verdicts"]:
            scores = " and ".join(f"{each['overallScore']}/{each['maxScore']}" for each in verdicts)
            yield f"  {name}: labelled {entry['label']}, graded {entry['said']} ({scores})"
            yield f"      {one_line(entry['input'])}"
        else:
            yield f"  {name}: {one_line(entry['detail'], 300)}"
    if len(entries) > _MOST_LISTED:
        yield f"  and {len(entries) - _MOST_LISTED:,} more; --json lists them all"
