"""A small home on a scripted server. Each agent's instructions are its name, so a script knows who calls."""

import re

import yaml

from tests.support.files import write


def part(id, agent, task, *needs):
    return {"id": id, "agent": agent, "task": task, "needs": list(needs)}


def plan(*parts):
    return {"question": None, "parts": list(parts)}


def scores(seen, *values, summary="Scripted verdict."):
    """A grader's reply to this request. The last value stands for all further criteria."""
    rubric = seen.messages[1]["content"].split("Rubric ", 1)[1].split("\n\n", 1)[0]
    names = re.findall(r"^- (\S+): ", rubric, re.MULTILINE)
    values = [*values, *[values[-1]] * len(names)]
    criteria = [
        {"name": name, "justification": f"{name} is worth {value}", "score": value}
        for name, value in zip(names, values, strict=False)
    ]
    return {"criteria": criteria, "summary": summary}


def tagged(seen, tag):
    found = re.search(rf"<({tag}(?:-\w{{12}})?)>\n(.*?)\n</\1>", seen.messages[1]["content"], re.DOTALL)
    return found and found[2]


def fair_grader(seen):
    return scores(seen, 1, summary="It is bad.") if "bad" in tagged(seen, "output") else scores(seen, 5)


def turns(*replies):
    """A worker's script: one reply for each turn of an attempt."""
    return lambda seen: replies[min(seen.turn, len(replies) - 1)]


class Team:
    """`scripts` maps an agent's name to a reply, or to a function from the request to one."""

    def __init__(self, root, serve, fleet):
        self.home, self.workspace = root / "home", root / "work"
        self.workspace.mkdir()
        self.scripts = {"eval-grader": fair_grader, "writer": "good work"}
        self.server = serve(self._answer)
        self._fleet = fleet
        self.settings()
        self.agent("eval-grader")
        self.agent("writer")
        self.agent("orchestrator", subagents=["writer"])

    def settings(self, model=(), **settings):
        model = {"name": "scripted", "base_url": self.server.url, **dict(model)}
        write(self.home, {"agents/fleet.yaml": yaml.safe_dump({"models": {"default": model}, **settings})})

    def agent(self, name, script=None, *, tools=None, rubric=None, files=(), **settings):
        folder = {
            "instructions.md": name,
            "agent.yaml": yaml.safe_dump({"description": f"Does the work of a {name}.", **settings}),
            **({"policy.yaml": yaml.safe_dump({"tools": tools})} if tools else {}),
            **({"rubric.yaml": yaml.safe_dump({"name": f"{name}-quality", **rubric})} if rubric else {}),
            **dict(files),
        }
        write(self.home / "agents" / name, folder)
        if script is not None:
            self.scripts[name] = script

    def plans(self, *parts, **settings):
        """Have the root declare these parts' agents, and reply with this plan."""
        subagents = sorted({each["agent"] for each in parts if each["agent"]}) or ["writer"]
        self.agent("orchestrator", plan(*parts), **{"subagents": subagents, **settings})

    def seen(self, name):
        return [seen for seen in self.server.seen if seen.system.strip() == name]

    def fleet(self, *words, env=(), **options):
        return self._fleet(
            *words, cwd=self.workspace, env={"FLEET_HOME": str(self.home), **dict(env)}, **options
        )

    def run(self, *words, goal="Do the job.", **options):
        return self.fleet("run", goal, "--json", *words, **options)

    def _answer(self, seen):
        if "The planning is over" in seen.text:
            return self.scripts.get("lead", "A scripted lead.")
        script = self.scripts[seen.system.strip()]
        return script(seen) if callable(script) else script


def by_id(report):
    return {each["id"]: each for each in report["parts"]}


def endings(report):
    return {each["id"]: each["reason"] or each["status"] for each in report["parts"]}
