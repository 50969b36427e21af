"""Checking a Godot project's files, and starting it without a screen."""

import re
from collections.abc import Iterator

from lint import lint
from project import Finding, Project, find_project
from references import broken_references

from fleet import ToolContext, ToolError, tool

MOST_LISTED = 20
SECONDS = 240
FRAMES = 60

_PROGRAMS = ("godot{}", "godot{}-server", "godot")
# Godot 3 reports the C locale as an error. Godot 4 loads no asset that it has not imported.
_START = f"""
program=$1 folder=$2 major=$3; shift 3
if [ "$major" = 3 ]; then LANG=en_US.UTF-8 exec "$program" --no-window --path "$folder" --quit "$@"; fi
"$program" --headless --path "$folder" --import >/dev/null 2>&1
exec "$program" --headless --path "$folder" --quit-after {FRAMES} "$@"
"""
_FIND = 'for name; do command -v -- "$name" && exec "$name" --version; done'
_ERROR = re.compile(r"^(?:SCRIPT |USER |USER SCRIPT |SHADER )?ERROR: (.*)(?:\n\s+at: (.*))?", re.I | re.M)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@tool(effect="read")
def check_project(ctx: ToolContext, folder: str = "") -> str:
    """Find the broken resource references and GDScript problems in the Godot project.

    Args:
        folder: Only when the workspace has several projects: the one to check.
    """
    project = find_project(ctx, folder)
    findings, remarks = list(broken_references(project)), []
    try:
        findings += lint(project) if any(file.endswith(".gd") for file in project.files) else []
    except ToolError as error:
        remarks.append(f"Not linted: {error}")
    errors = sorted({each for each in findings if each.is_error})
    warnings = sorted({each for each in findings if not each.is_error})
    lines = [
        f"Godot {project.major} project. Errors: {len(errors)}. Warnings: {len(warnings)}.",
        *_listed(project, "Error", errors),
        *_listed(project, "Warning", warnings),
        *remarks,
    ]
    ctx.add_source("project check", "\n".join(lines))
    return "\n".join(lines)


@tool(effect="read")
async def run_headless(ctx: ToolContext, scene: str = "", folder: str = "") -> str:
    """Start the game in Godot for a moment, in the sandbox, and give its errors.

    Args:
        scene: A scene to start in place of the main one, such as res://level.tscn.
        folder: Only when the workspace has several projects: the one to run.
    """
    project = find_project(ctx, folder)
    scene = scene.removeprefix("res://")
    if scene and not (scene in project.files and scene.endswith((".tscn", ".scn"))):
        raise ToolError(f'"{scene}" is not a scene of this project. Leave it out to start the main scene.')
    program, version = await _find_godot(ctx, project.major)
    words = [program, f"./{project.folder}", str(project.major), *([f"res://{scene}"] if scene else [])]
    ran = await ctx.run(["sh", "-c", _START, "sh", *words], timeout=SECONDS)
    output = _COLOUR.sub("", ran.output)
    # Godot exits with 0 after an error in a script, so the output decides too.
    errors = list(dict.fromkeys(f"{what} {where}".strip()[:300] for what, where in _ERROR.findall(output)))
    ending = f"stopped after {SECONDS} s" if ran.timed_out else f"exit code {ran.exit_code}"
    lines = [
        f"The run {'failed' if errors or ran.exit_code else 'started cleanly'}: Godot {version}, {ending}.",
        f"Errors: {len(errors)}.",
        *(f"- {error}" for error in errors[:MOST_LISTED]),
        *([f"Its last output: {output[-600:]}"] if ran.exit_code and not errors else []),
    ]
    ctx.add_source("headless run", "\n".join(lines))
    return "\n".join(lines)


async def _find_godot(ctx: ToolContext, major: int) -> tuple[str, str]:
    """The program and its version. It is looked for in the sandbox, which sees less than Fleet does."""
    names = [str(ctx.vars["godot"])] if "godot" in ctx.vars else [name.format(major) for name in _PROGRAMS]
    output = (await ctx.run(["sh", "-c", _FIND, "sh", *names])).output
    version = re.search(r"^\d+\.\d+\S*", output, re.MULTILINE)
    if not version or not version[0].startswith(f"{major}."):
        found = f"version {version[0]}" if version else "none"
        raise ToolError(
            f"This project needs Godot {major}, and the sandbox found {found} as {' or '.join(names)}. "
            "Install it under /usr or /opt, and set vars.godot in fleet.yaml to its path."
        )
    return output.partition("\n")[0], version[0]


def _listed(project: Project, kind: str, findings: list[Finding]) -> Iterator[str]:
    for each in findings[:MOST_LISTED]:
        yield f"{kind}: {project.name(each.file)}:{each.line}: {each.message}"
    if findings[MOST_LISTED:]:
        yield f"{kind}s not listed: {len(findings) - MOST_LISTED}."
