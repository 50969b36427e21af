"""Answering from sources. The model chooses among their sentences, so it cannot misquote."""

import re

from fleet.contracts.messages import Reply, Working
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.finding import likely_files, named_files
from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import closest, files_in, stems, turns, urls_in

MOST_SOURCES = 2
MOST_CHOICES = 8
SENTENCE_CHARACTERS = 400
ANSWER_TOKENS = 120

_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z])|\n(?![ \t]*[a-z])")
_MARGIN = re.compile(r"^(?:[-*+>#]+|\d+\.)\s+")


async def quote(client: Client, job: Working, steps: Steps) -> Reply:
    task = job.task.text
    sources = _open(steps, task)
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
    return Reply(f"{answer.text.strip()}\n\nSource: {origin[sentence]}\n> {sentence}")


def _open(steps: Steps, task: str) -> dict[str, str]:
    """The text of each source, by its name."""
    if opened := steps.results("web_fetch") + steps.results("read_file"):
        if all(result.is_error for _, result in opened):
            steps.decline(opened[0][1].content)
        return {
            asked.get("url") or asked["path"]: told.content for asked, told in opened if not told.is_error
        }
    if (urls := urls_in(task)) and "web_fetch" in steps.granted:
        steps.send("web_fetch", [{"url": url} for url in urls[:MOST_SOURCES]])
    paths = named_files(steps, task) or files_in(task) or likely_files(steps, task)
    if not paths or "read_file" not in steps.granted:
        steps.decline(
            "The task names no source that can be opened, and no file in the workspace bears on it."
        )
    return steps.send("read_file", [{"path": path} for path in paths[:MOST_SOURCES]])


def _sentences(text: str) -> list[str]:
    sentences = (_MARGIN.sub("", " ".join(piece.split())) for piece in _BREAK.split(text))
    return [each for each in sentences if len(each.split()) >= 3 and len(each) <= SENTENCE_CHARACTERS]
