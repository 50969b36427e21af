"""The steps of graph.small.yaml that need no model."""

import re
from typing import Any

SUFFIXES = ("py", "go", "rs", "js", "mjs", "jsx", "ts", "tsx")
# In characters. A small model cannot make exact edits, so it writes a whole file or definition again.
WHOLE_FILE, LONGEST_PIECE = 1500, 3000
MOST_FAULTS = 3

TEST_FILE = re.compile(r"(^|[/_.])(tests?|spec|conftest)[/_.]")
DEFINITION_START = re.compile(r"(?<=\n\n)(?=\S)|(?<=\n\r\n)(?=\S)")
FAULT = re.compile(r"^E +(?![ +])(.+)|^(.*(?:Error|[Ee]xpected|panicked)\b.*)", re.MULTILINE)
CODE_BLOCK = re.compile(r"^```\w*[ \t]*\n(.*?)^```", re.MULTILINE | re.DOTALL)


def search_for(task: str, files: str) -> dict[str, Any]:
    """The source files that the task names, and a search for its longest words in case it names none."""
    mentioned = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", task)}
    named = [path for path in _sources(files.splitlines()) if {path, path.rpartition("/")[2]} & mentioned]
    longest = sorted(sorted(_words(task)), key=len, reverse=True)[:8]
    return {"named": named, "pattern": f"(?i){'|'.join(longest)}", "glob": f"**/*.{{{','.join(SUFFIXES)}}}"}


def files_hit(hits: dict[str, Any]) -> dict[str, Any]:
    return {"found": _sources(re.findall(r"^(.+?):\d+:", hits["result"], re.MULTILINE))}


def piece_to_change(task: str, text: str, before: dict[str, Any]) -> dict[str, Any]:
    """A short file whole, or else the top-level definition that the task and the failures point at."""
    found = ("".join(groups).strip()[:160] for groups in FAULT.findall(before["output"]))
    faults = list(dict.fromkeys(found))[:MOST_FAULTS] if before["exit_code"] else []
    asked, failing = _words(task), _words(" ".join(faults))

    def relevance(piece: str) -> tuple[int, int]:
        heading = _words(piece.partition("(")[0][:200])
        return 2 * len(heading & asked) + len(heading & failing), len(_words(piece) & asked)

    code = max([text] if len(text) <= WHOLE_FILE else DEFINITION_START.split(text), key=relevance).strip()
    return {"code": code if len(code) <= LONGEST_PIECE else "", "faults": faults}


def spliced(text: str, piece: dict[str, Any], reply: str) -> str:
    """The file with the model's code in place of the piece. Empty if the reply has no code block."""
    if not (block := CODE_BLOCK.search(reply.replace("\r\n", "\n"))):
        return ""
    code = block[1].strip()
    return text.replace(piece["code"], code.replace("\n", "\r\n") if "\r\n" in text else code, 1)


def _sources(paths: list[str]) -> list[str]:
    code = (path for path in dict.fromkeys(paths) if path.rpartition(".")[2] in SUFFIXES)
    return [path for path in code if not TEST_FILE.search(path)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))
