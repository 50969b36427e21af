"""The checks that an output is backed by the sources that the agent opened."""

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject
from fleet.parsing.parsers import BOOLEAN
from fleet.types.checks import CheckResult
from fleet.types.text import listed, quoted


class QuotesInSourcesCheck(CheckDefinition[bool]):
    """Each quotation stands in a source that the agent opened."""

    name = "quotes_in_sources"
    parser = BOOLEAN
    default = True

    async def evaluate(self, enabled: bool, subject: Subject) -> CheckResult:
        from fleet.checks.quotations import FEWEST_WORDS, quotations_in, unsupported_quotations, word_count

        if not enabled:
            return CheckResult(f"{self.name} false", True, "switched off")
        found, opened = quotations_in(subject.output), _sources_opened(subject)
        if invented := unsupported_quotations(found, subject.evidence.sources):
            detail = (
                f"in no source that was opened: {listed(quoted(each, 160) for each in invented)}. "
                f"Copy the words exactly, and put nothing else in quotation marks. {opened}"
            )
            return CheckResult(self.name, False, detail)
        if not any(word_count(each) >= FEWEST_WORDS for each in found):
            detail = f"there is no quotation of {FEWEST_WORDS} words or more, in double quotes or a > block"
            return CheckResult(self.name, False, f"{detail}. {opened}")
        return CheckResult(self.name, True, f"quotations found in the sources: {len(found)}. {opened}")


class FactsInSourcesCheck(CheckDefinition[bool]):
    """Each figure and address stands in a source or the task."""

    name = "facts_in_sources"
    parser = BOOLEAN
    default = True

    async def evaluate(self, enabled: bool, subject: Subject) -> CheckResult:
        from fleet.checks.facts import KnownFacts, facts_stated_in

        if not enabled:
            return CheckResult(f"{self.name} false", True, "switched off")
        if not (sources := subject.evidence.sources):
            detail = "no source was opened; get the facts from a tool, then answer"
            return CheckResult(self.name, False, detail)
        known = KnownFacts("\n".join([subject.task, *(f"{each.name}\n{each.text}" for each in sources)]))
        found, opened = facts_stated_in(subject.output), _sources_opened(subject)
        if invented := [text for kind, text in found if not known.supports(kind, text)]:
            advice = "Copy figures and addresses from the sources, and work out none of your own"
            detail = f"in no source or the task: {listed(invented)}. {advice}. {opened}"
            return CheckResult(self.name, False, detail)
        return CheckResult(self.name, True, f"facts found in the sources: {len(found)}. {opened}")


def _sources_opened(subject: Subject) -> str:
    return f"Sources opened: {listed(source.name for source in subject.evidence.sources)}"
