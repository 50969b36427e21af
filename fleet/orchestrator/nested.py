"""Running an orchestrator as another agent's subagent."""

from fleet.gate.part import describe_acceptance
from fleet.loop.approvals import inherit_actions
from fleet.loop.scope import Scope
from fleet.orchestrator.dispatch import dispatch
from fleet.orchestrator.planner import make_plan
from fleet.store import keys
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import Accepted, Halt, Parked, Result, Wait, Waiting
from fleet.types.work import Evidence, Task


async def orchestrate(agent: Agent, task: Task, scope: Scope) -> Result:
    """Plan a task and run its parts. The result carries every part's outcome, and halts if any is parked."""
    try:
        plan = await make_plan(agent, task, scope / keys.PLAN)
    except Stop as stop:
        return Result(halt=Halt(stop.reason, stop.detail))
    except Wait as wait:
        return Result(approvals=wait.approvals)
    if plan.question:
        return Result(halt=Halt(Reason.DECLINED, f"{agent.name} needs to know: {plan.question}"))
    inherit_actions(scope, (scope.nested_id(part.id) for part in plan.parts))
    given = {part.id: Task(part.task, task.inputs, thread=task.thread) for part in plan.parts}
    parts = tuple(await dispatch(plan.parts, scope, agent.fallback, given))
    accepted = [each for each in parts if isinstance(each, Accepted)]
    output = "\n\n".join(
        each.output if len(parts) == 1 else f"## {each.part.task}\n\n{each.output}" for each in accepted
    )
    approvals = tuple(approval for each in parts if isinstance(each, Waiting) for approval in each.approvals)
    parked = [each for each in parts if isinstance(each, Parked)]
    halt = None
    if parked and not approvals:
        cause = next(each for each in parked if each.reason is not Reason.BLOCKED)
        names = ", ".join(each.part.id for each in parked)
        halt = Halt(cause.reason, f"{names} did not pass. {cause.part.id}: {cause.detail}")
    dropped = tuple(each for part in accepted for each in part.dropped)
    return Result(
        output,
        Evidence(accepted=tuple(map(describe_acceptance, accepted)), dropped=dropped),
        halt,
        approvals,
        parts,
    )
