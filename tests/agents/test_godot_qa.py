"""godot-qa: references, the linter and the headless run."""

import os
import shutil
import sys

import pytest

from tests.support.files import write
from tests.support.local_agents import Desk, ending, hire
from tests.support.server import call
from tests.support.team import turns

FOUR = {"project.godot": "config_version=5\n"}
THREE = {
    "project.godot": 'config_version=4\n[application]\nrun/main_scene="res://main.tscn"\n',
    "main.tscn": """\
        [gd_scene load_steps=2 format=2]
        [ext_resource path="res://main.gd" type="Script" id=1]
        [node name="Main" type="Node"]
        script = ExtResource( 1 )
        """,
    "main.gd": 'extends Node\nfunc _ready():\n\tFile.new().open("res://made.txt", File.WRITE)\n',
}


def test_broken_references_are_found_and_sound_ones_are_not(tmp_path):
    files = {
        "project.godot": 'config_version=5\n; "res://x"\nscene="uid://main"\nSave="*res://save.gd"\n',
        "main.tscn": """\
            [gd_scene format=3 uid="uid://main"]
            [ext_resource type="Texture2D" path="res://Art/hero.png" id="1"]
            [ext_resource type="Texture2D" uid="uid://hero" path="res://old.png" id="2"]
            [ext_resource type="Texture2D" path="hero.png" id="3"]
            [ext_resource type="Texture2D" uid="uid://lost" path="art/[big] one.png" id="4"]
            [node name="A" type="Node"]
            text = "ExtResource(8)"
            a = [ExtResource("4"), SubResource("4")]
            """,
        "addons/a.gd": """\
            extends "base.gd"
            # preload("res://comment.png")
            var a = preload("../art/hero.png")
            var b = load("res://level_%d.tscn" % 1)
            var c = load('uid://nobody')
            var d = load("user://save.tres")
            """,
        "water.gdshader": '#include "res://waves.gdshaderinc"',
        "art/hero.png": "",
        "art/hero.png.import": '[remap]\nuid="uid://hero"\n',
        "art/[big] one.png": "",
        ".gitignore": "*one.png",
        "old/.gdignore": "",
        "old/x.tres": '[ext_resource path="res://none" id=1]',
    }
    desk = Desk("godot-qa", tmp_path, {f"game/{name}": text for name, text in files.items()})
    assert [line for line in desk("check_project").splitlines() if not line.startswith("Not linted")] == [
        "Godot 4 project. Errors: 7. Warnings: 1.",
        "Error: game/addons/a.gd:1: base.gd does not exist",
        "Error: game/addons/a.gd:5: no file has uid://nobody",
        "Error: game/main.tscn:2: res://Art/hero.png differs in letter case from res://art/hero.png",
        "Error: game/main.tscn:4: hero.png does not exist; did you mean res://art/hero.png?",
        "Error: game/main.tscn:8: SubResource 4 is used and never declared",
        "Error: game/project.godot:4: res://save.gd does not exist",
        "Error: game/water.gdshader:1: res://waves.gdshaderinc does not exist",
        "Warning: game/main.tscn:3: res://old.png is out of date: its uid leads to res://art/hero.png",
    ]


def test_scripts_are_linted_by_the_projects_settings_which_cannot_run_code(tmp_path):
    pytest.importorskip("gdtoolkit")
    desk = Desk("godot-qa", tmp_path, {**FOUR, "a.gd": "func BadName():\n\tpass\n", "b.gd": "\nfunc (:\n"})
    found = desk("check_project")
    assert "Error: b.gd:2: the script does not parse" in found and "(function-name)" in found
    write(desk.root, {".gdlintrc": "disable: [function-name]"})
    assert "Warnings: 0" in desk("check_project")
    write(desk.root, {".gdlintrc": f"a: !!python/object/apply:os.mkdir ['{tmp_path}/sprung']"})
    assert "Not linted: .gdlintrc" in desk("check_project") and not (tmp_path / "sprung").exists()


def test_a_missing_or_unfitting_linter_is_named_and_references_are_still_checked(tmp_path, monkeypatch):
    desk = Desk("godot-qa", tmp_path, THREE)
    assert "Errors: 0" in (found := desk("check_project")) and '"gdtoolkit==3.*"' in found
    monkeypatch.setitem(sys.modules, "gdtoolkit.linter", None)
    write(desk.root, {"main.tscn": THREE["main.tscn"].replace("( 1 )", "( 2 )")})
    assert "ExtResource 2 is used" in (found := desk("check_project")) and "gdtoolkit is missing" in found


@pytest.mark.skipif(not shutil.which("godot3-server"), reason="godot3-server is not installed")
def test_real_godot_reports_a_script_error_and_cannot_write_to_the_project(tmp_path):
    desk = Desk("godot-qa", tmp_path, THREE)
    assert desk("run_headless").startswith("The run started cleanly: Godot 3.")
    assert sorted(os.listdir(desk.root)) == sorted(THREE)
    write(desk.root, {"main.gd": "extends Node\nfunc _ready():\n\tvar x = null\n\tx.go()\n"})
    found = desk("run_headless", scene="res://main.tscn")
    assert found.startswith("The run failed") and "res://main.gd:4" in found


def test_a_stand_in_for_godot_4_imports_then_runs_in_the_sandbox(tmp_path):
    stand_in = f"""\
        #!/bin/sh
        case "$*" in --version) echo 4.3.stable;; *--import) touch imported;;
        *) cat '{tmp_path}/private'; echo "ERROR: $(ls imported) $*"; echo "   at: here";; esac
        """
    desk = Desk(
        "godot-qa", tmp_path, {**FOUR, "engine": stand_in, "../private": "ERROR: leak"}, godot="./engine"
    )
    assert "set vars.godot" in desk.error("run_headless")
    (desk.root / "engine").chmod(0o755)
    errors = desk("run_headless").splitlines()[1:]
    assert errors == ["Errors: 1.", "- imported --headless --path ./ --quit-after 60 here"]
    assert "not a scene" in desk.error("run_headless", scene="--script=x.gd")


def test_a_run_accepts_a_report_that_names_the_broken_scene(team):
    hire(team, "godot-qa", "game", turns([call("check_project")], "main.tscn:3 lacks hero.png."))
    assert ending(team.run("--agent", "godot-qa")) == ("done", 1)
