"""Reading the file that `promptfoo eval --output FILE.json` writes."""

import json
from collections import Counter
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from fleet.evals.adapters.report import case, find_report, require_totals
from fleet.evals.scorecard.results import CaseResult, CaseVerdict

_PROVIDER_ERROR = 2


class _PromptfooResult(BaseModel):
    success: bool
    error: str | None = None
    failure_reason: int | None = Field(None, alias="failureReason")
    test: int = Field(0, alias="testIdx")
    prompt: int = Field(0, alias="promptIdx")
    description: Any = Field(None, validation_alias=AliasPath("testCase", "description"))
    variables: dict[str, Any] | None = Field(None, validation_alias=AliasPath("testCase", "vars"))
    provider: str | None = Field(None, validation_alias=AliasPath("provider", "id"))
    label: str | None = Field(None, validation_alias=AliasPath("provider", "label"))
    output: Any = Field(None, validation_alias=AliasPath("response", "output"))

    @property
    def verdict(self) -> CaseVerdict:
        if self.success:
            return "passed"
        return "errored" if self.failure_reason == _PROVIDER_ERROR else "failed"


class _PromptfooReport(BaseModel):
    results: list[_PromptfooResult] = Field(validation_alias=AliasPath("results", "results"))
    passed: int | None = Field(None, validation_alias=AliasPath("results", "stats", "successes"))
    failed: int | None = Field(None, validation_alias=AliasPath("results", "stats", "failures"))
    errored: int | None = Field(None, validation_alias=AliasPath("results", "stats", "errors"))


def read_promptfoo(text: str) -> list[CaseResult]:
    file = find_report(text, _PromptfooReport)
    require_totals(file.model_dump(exclude={"results"}), Counter[str](each.verdict for each in file.results))
    several = len({each.label or each.provider for each in file.results}) > 1
    # Sorted, so that a repeated name's number does not depend on which call ended first.
    return [
        case(_name(each, several), each.verdict, each.error, output=_text(each.output))
        for each in sorted(file.results, key=lambda each: (each.test, each.prompt))
    ]


def _name(result: _PromptfooResult, several_providers: bool) -> str:
    """Return a case's name. It never includes the prompt, or editing a prompt would rename its cases."""
    variables = ", ".join(f"{name}={_text(value)}" for name, value in (result.variables or {}).items())
    name = _text(result.description) or variables or f"test {result.test + 1}"
    return f"{name} [{result.label or result.provider}]" if several_providers else name


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
