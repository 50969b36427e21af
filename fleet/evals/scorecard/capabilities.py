"""What an agent may do, as stable strings, and which of them go beyond an earlier set.

A string is a tool, its marks, and at most one bound: `read_file`, `bash ask network path=src/**`,
`web_fetch host=docs.python.org`, `bash network host=example.com`. An agent within reach is
`subagent name=scout`, and a graph's function node, which no sandbox holds, is
`function name=nodes.py:count`. An MCP server or a remote agent is
`server name=tracker tracker-mcp`, with its command and variables or its host. An agent that runs
commands has the home's settings for them: `project read=~/data`, `project env=TOKEN`, `project test=make`.
A program has `program command=opencode acp`, and its policy in the same forms.
A schedule is `schedule name=daily`, and again for all that it allows: `schedule name=daily approve post`.
"""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fleet.checks import command_checks, suite_commands
from fleet.config.schedules import read_schedules
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.mcp import McpServer
from fleet.types.program import PROGRAM, Program
from fleet.workspace.globs import matches

# The marks that add power, and those that restrain it. `external` is both: such a tool acts on the outside
# world, and it waits for approval.
_POWERS = frozenset({"network", "write", "external"})
_RESTRAINTS = frozenset({"ask", "external"})
# A name that only a wildcard can match.
_ANY_NAME = "\0" * 32


def capabilities(agent: Agent, home: HomeConfig) -> tuple[str, ...]:
    """Return the agent's capabilities, sorted."""
    reached = [f"subagent name={other.name}" for other in home.team(agent.name)[1:]]
    called = agent.graph.functions if agent.graph else ()
    functions = [f"function name={each.file.name}:{each.name}" for each in called]
    tools = (each for tool in agent.grants for each in _granted(agent, tool))
    others = (*map(_server, agent.servers), *_project(agent, home), *_schedules(agent, home))
    return tuple(sorted({*reached, *functions, *tools, *others, *_program(agent.program)}))


def wider_capabilities(old: Iterable[str], new: Iterable[str]) -> tuple[str, ...]:
    """Describe each new capability that no old one covers, with what its tool had before."""
    before = [_Capability.read(text) for text in old]
    found = []
    for now in map(_Capability.read, new):
        earlier = [each for each in before if each.tool == now.tool and now.setting == each.setting]
        if not any(each.covers(now) for each in earlier):
            was = ", ".join(each.text for each in earlier)
            found.append(f"{now.text} (was: {was})" if was and now.kind != "name" else f"{now.text} (new)")
    return tuple(found)


def _project(agent: Agent, home: HomeConfig) -> Iterator[str]:
    project = home.project
    if agent.runs_commands or command_checks(agent.checks):
        yield from (f"project read={path}" for path in project.read)
        yield from (f"project env={name}" for name in project.env)
    if project.test and suite_commands(agent.checks):
        yield f"project test={project.test}"


def _schedules(agent: Agent, home: HomeConfig) -> Iterator[str]:
    for schedule in read_schedules(home.path, [agent.name]).valid:
        allowed = [f" approve {tool}" for tool in schedule.approve]
        allowed += [" apply"] if schedule.apply else []
        allowed += [f" branch {schedule.branch}"] if schedule.branch else []
        allowed += [f" workspace {schedule.workspace}"] if schedule.workspace != "." else []
        yield from (f"schedule name={schedule.name.partition('/')[2]}{each}" for each in ("", *allowed))


def _program(program: Program | None) -> Iterator[str]:
    if program:
        head = f"{PROGRAM} ask" if program.mode == "ask" else PROGRAM
        yield from (f"{head} path={path}" for path in program.paths) if program.paths else [head]
        yield f"{PROGRAM} command={program}"
        yield from (f"{PROGRAM} network host={host}" for host in program.hosts)
        yield from (f"{PROGRAM} env={name}" for name in program.env)
        yield from (f"{PROGRAM} read={path}" for path in program.read)


def _server(server: McpServer) -> str:
    variables = [f"${name}" for name in (*sorted(server.env), server.token_env) if name]
    return " ".join([f"server name={server.name}", *(server.command or [server.host]), *variables])


def _granted(agent: Agent, tool: str) -> Iterator[str]:
    grant, effect, own = agent.grants[tool], agent.effect_of(tool), agent.own_tools.get(tool)
    marks = {
        "ask": grant.mode == "ask",
        effect: tool not in agent.built_in_tools and effect != "read",
        "network": grant.network is True or (own is not None and own.network),
    }
    # One tool's write paths limit the other tools too, so removing that tool can widen them.
    paths = agent.write_paths if grant.paths is None and effect == "write" else grant.paths
    head = " ".join([tool, *(mark for mark, given in marks.items() if given)])
    if paths is None and grant.hosts is None:
        yield head
    yield from (f"{head} path={path}" for path in paths or ())
    yield from (f"{head} host={host}" for host in grant.hosts or ())
    if isinstance(grant.network, tuple):
        yield from (f"{head} network host={host}" for host in grant.network)


@dataclass(frozen=True, slots=True)
class _Capability:
    """A parsed capability string. `kind` and `bound` are the two sides of its `kind=bound`."""

    text: str
    tool: str
    marks: frozenset[str]
    kind: str | None
    bound: str

    @classmethod
    def read(cls, text: str) -> "_Capability":
        head, bounded, bound = text.partition("=")
        tool, *marks = head.split(" ")
        kind = marks.pop() if bounded and marks else None
        return cls(text, tool, frozenset(marks), kind, bound)

    @property
    def setting(self) -> str | None:
        """The key of `project` or `program` that this capability is about, or None."""
        return self.kind if self.kind in ("read", "env", "test", "command") else None

    def covers(self, new: "_Capability") -> bool:
        """Whether this capability already allows all that `new` does."""
        if (new.marks & _POWERS) - self.marks or (self.marks & _RESTRAINTS) - new.marks:
            return False
        if (self.kind, self.bound) == (new.kind, new.bound):
            return True
        if new.kind == "host" and self.kind != "host" and "network" in self.marks:
            return True
        if new.kind == "name":
            return False
        if self.kind == "path":
            return all(matches(sample, [self.bound]) for sample in _samples(new.bound or "**"))
        if new.kind == "host":
            return _host_covers(self.bound, new.bound)
        return self.kind is None


def _samples(glob: str) -> list[str]:
    """Return sample paths that represent a glob: its shallowest match, and a very deep one."""
    if glob.endswith("/"):
        glob += "**"
    forms = [glob] if re.search(r"[*?[.][^/]*$", glob) else [glob, f"{glob}/**"]
    deep = "/".join("*" * 32)
    depths = [
        each.replace("**", names)
        for form in forms
        for each, names in ((form.replace("**/", ""), "*"), (form, deep))
    ]
    return [each.replace("*", _ANY_NAME) for each in depths]


def _host_covers(old: str, new: str) -> bool:
    """Whether host `old` includes `new`. An empty `old` means any public host, but no private one."""
    name = re.sub(r"(?<=[\w\]]):\d+$", "", new) if new.count(":") == 1 or "]" in new else new
    if not old:
        return not _is_private(name)
    return old == name or (old.startswith("*.") and (new.endswith(old[1:]) or name.endswith(old[1:])))


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host.strip("[]")).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))
