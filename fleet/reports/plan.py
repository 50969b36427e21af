"""The output of `fleet plan`: a graph's analysis as text, or as a Mermaid chart."""

import textwrap
from collections.abc import Iterator

from fleet.graphs.spec import END, FAIL
from fleet.reports.text import count, mermaid_label, one_line
from fleet.types.messages import Json


def as_text(plan: Json) -> str:
    """Return a drawing of the graph, followed by its figures. `plan` is what `analyze` returns."""
    table = plan["rule_table"]
    sections = [
        f"{plan['agent']}: {count(len(plan['nodes']), 'node')}, {count(plan['edges'], 'edge')}",
        "\n".join(_drawing(plan)),
        _section("Fake edges", _fake_edges(plan)),
        _section("Fan-outs", [_fan_out(each) for each in plan["fan_outs"]]),
        _section("Critical path", [_critical_path(plan["last_run"])]),
        _section("Warnings", plan["warnings"]),
        _section("Advice", plan["advice"]),
        f"Rule table {table['hash']} ({table['file'] or 'as shipped'}) refuses nothing.",
    ]
    return "\n\n".join(filter(None, sections))


def as_mermaid(plan: Json) -> str:
    """Return the graph as a Mermaid flowchart, with its fake edges dotted."""
    ids = {node["name"]: f"n{number}" for number, node in enumerate(plan["nodes"])}
    reached = {edge["to"] for node in plan["nodes"] for edge in node["next"]}
    ends = {name: f"to_{name}" for name in (END, FAIL) if name in reached}
    lines = ["from_start([start])", *(f'{end}(["{name}"])' for name, end in ends.items())]
    for node in plan["nodes"]:
        label = mermaid_label(node["name"], _describe_action(node))
        lines.append(ids[node["name"]] + (f"[[{label}]]" if node["each"] else f"[{label}]"))
    lines += [f"from_start --> {ids[name]}" for name in plan["start"]]
    for node in plan["nodes"]:
        for edge in node["next"]:
            fake = _fake_label(plan, node, edge)
            words = fake or _condition(node, edge)
            arrow = ("-.->" if fake else "-->") + (f"|{mermaid_label(words)}|" if words else "")
            lines.append(f"{ids[node['name']]} {arrow} {ids.get(edge['to']) or ends[edge['to']]}")
    return "flowchart TD\n" + textwrap.indent("\n".join(lines), "  ")


def _drawing(plan: Json) -> Iterator[str]:
    width = max(len(node["name"]) for node in plan["nodes"])
    yield f"start ─▶ {', '.join(plan['start'])}"
    for node in plan["nodes"]:
        flow = [f"{word} {', '.join(node[word])}" for word in ("reads", "writes") if node[word]]
        yield ""
        yield f"● {node['name']:{width}}  {' · '.join([_describe_action(node), *flow])}"
        for number, edge in enumerate(node["next"], 1):
            fake = _fake_label(plan, node, edge)
            arrow = ("└" if number == len(node["next"]) else "├") + ("╌▷" if fake else "─▶")
            notes = filter(None, [_condition(node, edge), fake, "loops back" * edge["back"]])
            yield f"  {arrow} {edge['to']:{width}}  {', '.join(notes)}".rstrip()


def _describe_action(node: Json) -> str:
    words = node["kind"], one_line(node["subject"] or "", 40), node["each"] and f"for each of {node['each']}"
    return " ".join(filter(None, words))


def _condition(node: Json, edge: Json) -> str:
    if edge["when"]:
        return f"when {one_line(edge['when'], 60)}"
    return "otherwise" if any(other["when"] for other in node["next"]) else ""


def _fake_label(plan: Json, node: Json, edge: Json) -> str:
    for each in plan["fake_edges"]:
        if (each["from"], each["to"]) == (node["name"], edge["to"]):
            return "fake, cut" if each["cut"] else "fake, kept"
    return ""


def _stage(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"[{' | '.join(names)}]"


def _fake_edges(plan: Json) -> list[str]:
    if not plan["edges"]:
        return []
    outcomes = {True: "cut, so they run together", False: "kept, since cutting it is not certain to be safe"}
    fakes = plan["fake_edges"]
    return [
        f"Independent fraction: {len(fakes)}/{plan['edges']} ({plan['independent_fraction']:.0%})",
        *(f"{each['from']} → {each['to']}: {outcomes[each['cut']]}" for each in fakes),
        *[f"It runs as: {' → '.join(map(_stage, plan['stages']))}"] * any(each["cut"] for each in fakes),
    ]


def _fan_out(row: Json) -> str:
    fractions = {"declared": row["parallel_fraction"], "measured": row["measured_fraction"]}
    facts = [f"width {row['width']}"]
    facts += [f"p = {value:.2f} {how}" for how, value in fractions.items() if value is not None]
    facts.append(f"ceiling {row['ceiling']:.2f}" if row["ceiling"] else "no ceiling until p is known")
    facts += [f"asks after {count(row['cap'], 'item')}"] if row["cap"] else []
    return f"{row['node']}: {', '.join(facts)}"


def _critical_path(run: Json | None) -> str:
    if run is None:
        return "Not measured: it has not run yet."
    steps = " → ".join(f"{name} {seconds:.2f} s" for name, seconds in run["critical_path"].items())
    return f"{steps}\n{sum(run['critical_path'].values()):.2f} s in all, in run {run['run_id']}"


def _section(title: str, lines: list[str]) -> str:
    return f"{title}\n" + textwrap.indent("\n".join(lines), "  ") if lines else ""
