"""vault-oracle: search, links and the index."""

import os
import time

import pytest

from tests.support.files import write
from tests.support.local_agents import Desk, ending, hire
from tests.support.server import call
from tests.support.team import turns

BOILER = """\
---
Aliases: [heating, no]
tags: house/cellar, upkeep
---
# Boiler
It is serviced every 18 months by [[People/Ines|her]]. See [[gone#Top]], ![[plan.png]] and `[[code]]`.
```sh
# not a heading, #nor-a-tag
```
"""
NOTES = {
    "boiler.md": BOILER,
    "people/Ines.md": "Ines has the café serviced too. #work [the boiler](../boiler.md)",
    "log.md": "Cold again: [[Heating]]. 東京で会議があります。",
    ".trash/old.md": "It is serviced by a walrus.",
}


@pytest.fixture
def vault(tmp_path):
    return Desk("vault-oracle", tmp_path, NOTES)


def test_a_search_knows_stems_aliases_accents_tags_and_japanese(vault):
    assert vault("search_notes", question="Who services the heating?").startswith(
        "From boiler.md, under Boiler"
    )
    assert "people/Ines.md" in vault("search_notes", question="cafe")
    assert "log.md" in vault("search_notes", question="会議はどこ")
    assert "Ines.md" not in vault("search_notes", question="serviced #house")
    assert "No note has these words: walrus." in vault("search_notes", question="serviced walrus")


def test_it_says_when_the_notes_do_not_know(vault):
    assert "do not know" in vault.error("search_notes", question="What is the wifi password?")
    assert "nearest notes: boiler.md" in vault.error("search_notes", question="heating warranty number")


@pytest.mark.parametrize(
    "question", ['boiler" OR', "NEAR(boiler)", "text:boiler*", "boiler'; --", "-boiler\0"]
)
def test_a_question_is_never_query_syntax(vault, question):
    assert "boiler.md" in vault("search_notes", question=question)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_note_comes_with_tags_links_and_backlinks_however_it_was_saved(vault, encoding):
    write(vault.root, {"boiler.md": BOILER.replace("\n", "\r\n").encode(encoding)})
    assert vault("read_note", name="[[No]]").splitlines()[:4] == [
        "Note boiler.md",
        "Tags: house/cellar, upkeep",
        "Links to: gone (no such note), people/Ines.md",
        "Linked from: log.md, people/Ines.md",
    ]


def test_a_name_is_not_guessed_and_cannot_leave_the_vault(vault):
    write(vault.root, {"staff/Ines.md": "Another.", "../secret.md": "Private."})
    (vault.root / "link.md").symlink_to("../secret.md")
    assert "people/Ines.md or staff/Ines.md" in vault.error("read_note", name="ines")
    assert "No note is called" in vault.error("read_note", name="../secret.md")
    assert "do not know" in vault.error("search_notes", question="private")


def test_an_unchanged_vault_leaves_the_index_as_it_is(vault, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 4e9)  # Notes saved a moment ago are always read again.
    vault("search_notes", question="boiler")
    index = next(vault.home.state.glob("cache/vault-oracle/*.db"))
    before = index.read_bytes()
    vault("search_notes", question="cold")
    assert index.read_bytes() == before
    write(vault.root, {"log.md": "Thawed."})
    assert "log.md" in vault("search_notes", question="thawed")


def test_edits_renames_and_deletions_are_noticed_and_nothing_is_written_among_the_notes(vault):
    vault("search_notes", question="boiler")
    note, before = vault.root / "boiler.md", (vault.root / "boiler.md").stat()
    note.write_text(BOILER.replace("months", "epochs"))
    os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "18 epochs" in vault("search_notes", question="epochs")
    note.rename(vault.root / "stove.md")
    (vault.root / "log.md").unlink()
    assert vault("search_notes", question="epochs").startswith("From stove.md")
    assert "do not know" in vault.error("search_notes", question="cold")
    assert sorted(os.listdir(vault.root)) == [".trash", "people", "stove.md"]


def test_a_damaged_index_is_made_again_and_a_damaged_note_is_named(vault):
    vault("search_notes", question="boiler")
    next(vault.home.state.glob("cache/vault-oracle/*.db")).write_bytes(b"rubbish" * 999)
    write(vault.root, {"bin.md": b"\0\1\2\3\0\0\xff", "odd.md": "---\ntitle: a: b\n---\nGutters."})
    found = vault("search_notes", question="gutters")
    assert "From odd.md" in found and "odd.md: Its front matter" in found and "binary file" in found


def test_a_folder_without_notes_says_what_to_set(tmp_path):
    desk = Desk("vault-oracle", tmp_path, NOTES, notes_folder="elsewhere")
    assert "vars.notes_folder" in desk.error("search_notes", question="boiler")


def test_a_run_accepts_a_true_quotation(team):
    answer = 'Every 18 months. boiler.md says "The boiler is serviced every 18 months."'
    hire(team, "vault-oracle", "vault", turns([call("search_notes", question="boiler")], answer))
    assert ending(team.run("--agent", "vault-oracle")) == ("done", 1)
