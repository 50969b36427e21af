"""A plan and a verdict, as the peers ask for them."""

from pydantic import BaseModel


class Part(BaseModel):
    id: str
    agent: str
    task: str
    needs: list[str]


class Plan(BaseModel):
    question: str | None
    parts: list[Part]


class Score(BaseModel):
    name: str
    justification: str
    score: int


class Verdict(BaseModel):
    criteria: list[Score]
    summary: str

    @property
    def passed(self) -> bool:
        return all(each.score >= 4 for each in self.criteria)
