"""What a span says of each kind of step, by OpenTelemetry's conventions for generative AI."""

import json
from dataclasses import dataclass, field

from fleet.store.records import Attempt, ModelCallRecord, ToolCallRecord
from fleet.types.checks import CheckResult
from fleet.types.messages import Json
from fleet.types.outcomes import Outcome, Parked
from fleet.types.providers import PROVIDERS
from fleet.types.verdict import Verdict

# The conventions' names for providers, where they differ from Fleet's.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_FINISH_REASONS = {"refused": "content_filter", "malformed": "error", "prompt_cut": "error"}


@dataclass(frozen=True, slots=True)
class Description:
    """A span's name and attributes. An attribute of None is left out.

    `content` holds the attributes with prompts and outputs, which are exported only if asked for. `error` is
    a short code for what went wrong, and `client` marks a call to another service.
    """

    name: str
    attributes: Json = field(default_factory=dict)
    content: Json = field(default_factory=dict)
    error: str | None = None
    client: bool = False


def of_run(agent: str, goal: str, status: str, summary: str | None, execution: int) -> Description:
    """Describe the first execution of a run, or a later one."""
    attributes: Json = {"fleet.run.status": status, "fleet.run.execution": execution}
    content = {"gen_ai.output.messages": _answer(summary)}
    error = status if status in ("partial", "failed", "interrupted") else None
    if execution > 1:
        return Description("resume", attributes, content, error)
    attributes |= {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": agent}
    return Description(f"invoke_workflow {agent}", attributes, content | _asked(goal), error)


def of_part(label: str, outcome: Outcome | None) -> Description:
    if outcome is None:
        return Description(f"part {label}", {"fleet.part.status": "interrupted"})
    parked = outcome if isinstance(outcome, Parked) else None
    attributes = {
        "fleet.part.id": outcome.part.id,
        "fleet.part.status": outcome.status,
        "fleet.part.attempts": outcome.attempts,
    }
    content = {"fleet.part.task": outcome.part.task, "fleet.part.detail": parked and parked.detail}
    return Description(f"part {label}", attributes, content, parked.reason.value if parked else None)


def of_agent(
    agent: str | None, stage: str, instructions: str | None, task: str | None, attempt: Attempt | None
) -> Description:
    """Describe an agent's attempt, or the root's planning or summary. `stage` says which."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, "fleet.stage": stage}
    content = {
        "gen_ai.system_instructions": [_text(instructions)] if instructions else None,
        "gen_ai.output.messages": _answer(attempt.output if attempt else None),
        **_asked(task),
    }
    return Description(
        f"invoke_agent {agent or ''}".strip(), attributes, content, _failure(attempt) if attempt else None
    )


def of_verdict(verdict: Verdict | None) -> Description:
    """Describe a judgement. There is no verdict on record if the grading was cut short."""
    if verdict is None:
        return Description("grading")
    attributes = {
        "gen_ai.evaluation.name": verdict.rubric,
        "gen_ai.evaluation.score.label": "pass" if verdict.passed else "fail",
        "gen_ai.evaluation.score.value": float(verdict.overall_score) if verdict.criteria else None,
        "fleet.verdict.max_score": verdict.max_score or None,
    }
    return Description(
        f"verdict {verdict.rubric}", attributes, {"gen_ai.evaluation.explanation": verdict.summary}
    )


def of_checks(results: tuple[CheckResult, ...]) -> Description:
    failed = [each for each in results if not each.held]
    attributes = {"fleet.checks.count": len(results), "fleet.checks.failed": len(failed)}
    failures = [{"check": each.label, "detail": each.detail} for each in failed]
    return Description("checks", attributes, {"fleet.checks.failures": failures or None})


def of_model_call(call: ModelCallRecord, *, lost: bool) -> Description:
    """Describe a model call. A `lost` one gave no reply, and its usage is an estimate."""
    provider, _, model = call.model.partition(":")
    if provider not in PROVIDERS:
        provider, model = "openai_compatible", call.model
    reply, usage, model = call.reply, call.reply.usage, model or provider
    finish = _FINISH_REASONS.get(reply.finish, reply.finish)
    finish = "tool_call" if reply.calls and finish == "stop" else finish
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.agent.name": call.agent,
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.response.finish_reasons": None if lost else [finish],
        "fleet.usage.usd": usage.usd,
        "fleet.usage.estimated": usage.estimated or None,
    }
    parts = [_text(reply.text)] if reply.text else []
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls
    ]
    said = None if lost else [{"role": "assistant", "parts": parts, "finish_reason": finish}]
    error = "model_error" if lost else None
    return Description(f"chat {model}", attributes, {"gen_ai.output.messages": said}, error, client=True)


def of_tool_call(call: ToolCallRecord) -> Description:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.type": "function",
    }
    content = {"gen_ai.tool.call.arguments": call.arguments, "gen_ai.tool.call.result": call.outcome.content}
    error = "tool_error" if call.outcome.is_error else None
    return Description(f"execute_tool {call.tool}", attributes, content, error)


def as_attribute(content: object) -> str:
    """Return content as text. The conventions allow JSON for a structure, and every collector takes that."""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _failure(attempt: Attempt) -> str | None:
    if attempt.conflict:
        return "merge_conflict"
    if attempt.halt:
        return attempt.halt.reason.value
    return "failed_grading" if attempt.verdict and not attempt.verdict.passed else None


def _text(text: str) -> Json:
    return {"type": "text", "content": text}


def _asked(text: str | None) -> Json:
    return {"gen_ai.input.messages": [{"role": "user", "parts": [_text(text)]}] if text else None}


def _answer(text: str | None) -> list[Json] | None:
    return [{"role": "assistant", "parts": [_text(text)], "finish_reason": "stop"}] if text else None
