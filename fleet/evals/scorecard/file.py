"""Reading a scorecard file, which a person may have edited."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from fleet.evals.scorecard.results import VERSION, CaseResult, CaseVerdict, Mode, Scorecard, ScorecardRow
from fleet.parsing.names import fold
from fleet.store.json_file import JsonFile, JsonFileModel, JsonObjectModel
from fleet.types.errors import FleetError
from fleet.types.messages import Json, Usage

MAX_BYTES = 200_000_000
MAX_TRIALS = 1000

_ANY_CASE = BeforeValidator(lambda word: fold(word) if isinstance(word, str) else word)


class _Stored(JsonObjectModel):
    """The base of the file's objects. A key whose value is null counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class _Case(_Stored):
    name: str
    verdict: Annotated[CaseVerdict, _ANY_CASE]
    mode: Annotated[Mode, _ANY_CASE] = "live"
    trials: int = 1
    passes: int = 0
    detail: str | None = None
    scored: bool = False
    stale: bool = False
    no_model: bool = False
    output: str | None = None

    @model_validator(mode="after")
    def _with_counts(self) -> Self:
        self.trials = self.trials or 1
        if self.verdict == "passed" and "passes" not in self.model_fields_set:
            self.passes = self.trials
        if not 0 <= self.passes <= self.trials <= MAX_TRIALS:
            raise ValueError(f'"passes" must be from 0 to "trials", and "trials" at most {MAX_TRIALS:,}')
        return self


class _Usage(_Stored):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    estimated: bool = False
    tokens_unknown: bool = False


class _Row(_Stored):
    agent: str
    cases: list[_Case]
    error: str | None = None
    exit_code: int | None = None
    files: Json = Field(default_factory=dict)
    settings: Json = Field(default_factory=dict)
    capabilities: list[str] = Field(default_factory=list)
    usage: _Usage = Field(default_factory=_Usage)

    def to_row(self) -> ScorecardRow:
        cases = tuple(CaseResult(**dict(case)) for case in self.cases)
        # A red case already explains the stored exit code, so it is kept only if there is none.
        exit_code = None if any(case.red for case in cases) else self.exit_code
        capabilities, usage = tuple(self.capabilities), Usage(**dict(self.usage))
        return ScorecardRow(
            self.agent, cases, self.error, exit_code, self.files, capabilities, usage, self.settings
        )


class _Card(_Stored, JsonFileModel):
    VERSION = VERSION
    EXAMPLE = '{"version": 1, "rows": []}'
    NOUNS: ClassVar = {"rows": "a row", "cases": "a case", "capabilities": "a capability"}

    version: int = VERSION
    generated_at: str = ""
    rows: list[_Row]


def parse_scorecard(label: str, content: bytes) -> Scorecard:
    """Parse a scorecard file. Unknown keys are ignored, and counts are recomputed from the cases."""

    def refusal(line: int, fault: str, advice: str = "Mend it, or write it again with --out.") -> FleetError:
        return FleetError(f"{label}:{line}: {fault}. {advice}")

    if len(content) > MAX_BYTES:
        raise refusal(1, f"this is larger than the limit of {MAX_BYTES:,} bytes")
    file = JsonFile.decode(content, refusal)
    card = file.validate(file.parse(), _Card)
    rows: dict[str, ScorecardRow] = {}
    for number, row in enumerate(card.rows):
        if row.agent in rows:
            raise file.error_at(("rows", number), f'there is a second row for "{row.agent}"')
        rows[row.agent] = row.to_row()
    return Scorecard(card.generated_at or "undated", tuple(rows.values()))
