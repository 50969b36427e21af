"""The tutorial's commands, run as they are written, against a scripted server."""

import os
import re
import sysconfig
from pathlib import Path

import yaml

from tests.support.command import run_command
from tests.support.team import part, plan, scores, tagged

PAGE = Path(__file__).parent.parent / "docs" / "tutorial.md"
ENV = {
    "PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
}


def reply(seen):
    """The agent follows its prompt, so that an edit to the prompt moves its answer."""
    if labels := re.search(r"one word: (\w+), (\w+)", seen.system):
        task = tagged(seen, "task")
        return "question" if "?" in task else labels[2] if re.search("Please|would like", task) else labels[1]
    if seen.system.startswith("You improve"):
        mended = tagged(seen, "instructions").replace("defect", "bug")
        return {"instructions": f"{mended} Anything that does not work is a bug."}
    if seen.system.startswith("You are triage"):
        return "On Tuesday."
    if "\nRubric " in f"\n{seen.messages[1]['content']}":
        return scores(seen, 5)
    return plan(part("a", None, "Something else."))


def test_the_tutorial_goes_from_five_commands_to_an_improved_prompt(tmp_path, serve):
    def shell(commands):
        checked = re.sub(r"(?m)^(.+?) +# exits (\d).*", r"code=0; \1 || code=$?; [ $code = \2 ]", commands)
        ran = run_command(["bash", "-ec", checked], tmp_path, ENV)
        assert ran.code == 0, f"{commands}\n{ran.out}{ran.err}"
        return ran.out + ran.err

    (_, five), *blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    install, init, new, record, commit = five.splitlines()
    assert install.startswith("pip install")  # .ci/install tries this one.
    assert "fleet new NAME" in shell(f"git init -q\ntouch README.md\n{init}")
    model = {"name": "scripted", "base_url": serve(reply).url}
    (tmp_path / ".fleet/agents/fleet.yaml").write_text(yaml.safe_dump({"models": {"default": model}}))
    assert "scorecard --record --out .fleet/evals/baseline.json" in shell(new)
    said = shell(record)
    assert "triage/answers-from-what-it-is-told: passed" in said and "Next: commit" in said
    shell(commit)
    for kind, text in blocks:
        if kind == "sh":
            said = shell(text)
        else:
            assert text.rstrip("\n") in said, said
    shell("scorecard --replay --diff HEAD:evals/baseline.json")
