"""The result of `fleet improve` as text."""

import shlex
from collections.abc import Iterator

from fleet.evals.improve.split import FEWEST
from fleet.reports.run import cost
from fleet.reports.text import aligned, count
from fleet.types.messages import Json, Usage
from fleet.types.text import listed


def improvement_text(report: Json) -> str:
    if report["outcome"] == "too_few_cases":
        return "\n".join([*_too_few(report), *_repeats(report)])
    blocks = [
        report["diff"],
        "\n".join(_search(report)),
        "\n".join(_test(report)) if report["test"] else None,
        f"Cost: {cost(Usage(**report['usage']))}, {report['seconds']:,.0f} s",
        "\n".join(_conclusion(report)),
    ]
    return "\n\n".join(filter(None, blocks))


def _too_few(report: Json) -> Iterator[str]:
    sizes = {side: len(report[side]) for side in FEWEST}
    have, more = sum(sizes.values()), report["more_cases_needed"]
    yield (
        f"{report['agent']} has {count(have, 'case')} to measure with, too few to tell a gain from noise. "
        f"It needs about {have + more}, and 50 or more to show a modest gain. Nothing was spent."
    )
    rows = ((side.replace("_", "-"), str(sizes[side]), str(fewest)) for side, fewest in FEWEST.items())
    yield ""
    yield aligned([("SIDE", "HAS", "NEEDS"), *rows])


def _repeats(report: Json) -> Iterator[str]:
    if report["repeats"]:
        yield f"Left out, because another case has the same task: {listed(report['repeats'])}"


def _search(report: Json) -> Iterator[str]:
    size = len(report["selection"])
    if rows := [(each["kind"], f"{each['passed']}/{size}") for each in report["candidates"]]:
        yield aligned([("CANDIDATE", "SELECTION CASES"), *rows])
    if report["winner"]:
        yield f"Chosen: {report['winner']}"
    if report["stopped"] and report["outcome"] != "budget":
        yield "The budget ended the search early."
    yield from _repeats(report)


def _test(report: Json) -> Iterator[str]:
    test, rows = report["test"], [("HELD OUT", "PASSED", "RATE", "95% INTERVAL", "TOKENS A CASE")]
    for when in "before", "after":
        figure = report[when]
        passed = "{passed}/{of}".format(**figure) + f" ({figure['errored']} errored)" * bool(
            figure["errored"]
        )
        interval = "{:.0%} to {:.0%}".format(*figure["interval"])
        rows.append((when, passed, f"{figure['pass_rate']:.0%}", interval, f"{figure['tokens_per_case']:,}"))
    yield aligned(rows)
    won, lost = len(test["won"]), len(test["lost"])
    yield f"{won} won and {lost} lost: p = {test['p_value']:.2g} by the {test['name']}"
    if test["lost"]:
        yield f"Lost: {listed(test['lost'])}"


def _conclusion(report: Json) -> Iterator[str]:
    match report["outcome"]:
        case "no_candidate" if report["candidates"][0]["passed"] == len(report["selection"]):
            yield "Not kept: the current instructions pass every selection case, so nothing else was tried."
            yield "Add cases that the agent fails. Parked items are only trained on, so they are not enough."
        case "no_candidate":
            yield "Not kept: no candidate passed more selection cases than the current instructions."
        case "budget":
            yield f"Not kept: the budget is too small. {report['stopped']}"
            yield "Run the command again with a larger --budget to go on from here."
        case "within_noise":
            yield f"Not kept: the change is within noise. It takes p of {report['test']['level']} or less."
        case "regression":
            names = (f"{each['agent']}/{each['case']}" for each in report["regressions"])
            yield f"Not kept: the held-out cases rose, but these regressed: {listed(names)}"
        case _:
            yield from _kept(report)


def _kept(report: Json) -> Iterator[str]:
    guarded = f", with no regression in {count(report['guards'], 'guard case')}" if report["guards"] else ""
    yield f"Kept: the held-out cases rose beyond noise{guarded}."
    yield f"Patch: {report['patch']}"
    if report["applied"]:
        record = shlex.join(["scorecard", *report["rows_to_record"], "--record"])
        yield f"Wrote {report['file']}. Its recordings are now stale, so run: {record}"
    else:
        yield "Read the diff, then add --apply to the same command. That calls no model."
