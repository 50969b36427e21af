"""Answering from sources. The model chooses among their sentences, so it cannot misquote."""

import re

from fleet.contracts.messages import Reply, Working
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import closest, stems, turns

MOST_CHOICES = 8
SENTENCE_CHARACTERS = 400
ANSWER_TOKENS = 120

_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z])|\n(?![ \t]*[a-z])")
_LEANS = re.compile(r"(?:It|They|But|However)\b")
_MARGIN = re.compile(r"^(?:[-*+>#]+|\d+\.)\s+")


async def quote(client: Client, job: Working, steps: Steps, sources: dict[str, str]) -> Reply:
    """An answer with words of its own gives way to the quotation, and one with only those is a guess."""
    task = job.task.text
    origin = {sentence: name for name, text in sources.items() for sentence in _sentences(text)}
    choices = closest(task, origin)[:MOST_CHOICES]
    if not choices or not stems(task) & stems(choices[0]):
        steps.decline(f"Nothing in {', '.join(sources)} bears on the task.")
    if job.task.feedback:
        choices = [each for each in choices if each not in job.task.feedback.output] or choices
    sentence = await client.choose(turns("choose", task=task, choices=choices), choices)
    chat = turns("conclude", task=task, sentence=sentence)
    answer = await client.write(chat, ANSWER_TOKENS, grammar=r'root ::= [^"“”>\n] [^"“”\n]*')
    if answer.finish != "stop":
        return answer
    said = answer.text.strip()
    news = _terms(said) - _terms(task)
    if news and not news & _terms(sentence):
        steps.decline(f"{origin[sentence]} does not answer this. The nearest that it says is: {sentence}")
    if news - _terms(sentence):
        said = sentence
    return Reply(f"{said}\n\nSource: {origin[sentence]}\n> {sentence}")


def _terms(text: str) -> set[str]:
    return stems(text) - {"yes"} | set(re.findall(r"\d+", text))


def _sentences(text: str) -> list[str]:
    """A sentence that leans on the one before stays with it: alone, either could mislead."""
    sentences: list[str] = []
    for piece in (" ".join(piece.split()) for piece in _BREAK.split(text)):
        if sentences and _LEANS.match(piece) and len(sentences[-1] + piece) < SENTENCE_CHARACTERS:
            sentences[-1] = f"{sentences[-1]} {piece}".strip()
        else:
            sentences.append(_MARGIN.sub("", piece))
    return [each for each in sentences if len(each.split()) >= 3 and len(each) <= SENTENCE_CHARACTERS]
