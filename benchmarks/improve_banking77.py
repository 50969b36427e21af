"""What `fleet improve` does for a one-line prompt that labels banking queries.

Run `python benchmarks/improve_banking77.py QUERIES.csv FOLDER`. The file has the columns `text` and
`category`, as BANKING77's own files do. The script makes a home in FOLDER and runs the command there once.
Run it again with the same FOLDER to resume.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from fleet.reports.improvement import improvement_text

PROMPT = "Label the bank customer's query. Reply with one of these alone: {labels}.\n"
CASES = [
    {"name": "query", "rows": "queries.csv", "input": "{{ text }}", "expect": [{"equals": "{{ category }}"}]}
]


def make_home(home: Path, queries: Path, model: dict) -> None:
    with queries.open(encoding="utf-8-sig", newline="") as file:
        labels = ", ".join(sorted({row["category"] for row in csv.DictReader(file)}))
    files = {
        "fleet.yaml": yaml.safe_dump({"models": {"default": model}}),
        "labeller/instructions.md": PROMPT.format(labels=labels),
        "labeller/rubric.yaml": yaml.safe_dump({"checks": [{"max_words": 1}]}),
        "labeller/evals/queries.yaml": yaml.safe_dump(CASES, sort_keys=False),
    }
    for name, text in files.items():
        (path := home / "agents" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    shutil.copyfile(queries, home / "agents/labeller/evals/queries.csv")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", default="tokens=250000", help="the command's budget")
    parser.add_argument("--threads", type=int, default=1, help="the embedded model's threads")
    options = parser.parse_args()
    model = {"provider": "local", "small": True, "settings": {"threads": options.threads}}
    make_home(options.folder, options.queries, model)
    command = [sys.executable, "-m", "fleet", "improve", "labeller", "--home", str(options.folder)]
    command += ["--budget", options.budget]
    ran = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, text=True)
    if ran.stdout:
        (options.folder / "report.json").write_text(ran.stdout, encoding="utf-8")
        print(improvement_text(json.loads(ran.stdout)))
    return ran.returncode


if __name__ == "__main__":
    sys.exit(main())
