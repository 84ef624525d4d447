"""File and class names that look like markup, formulas or commands stay text in every output."""

import csv
import json
import os
import shlex
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from scenes import write_scenes
from support import UNSEEN, run, save_vit

CLASSES = ["=1+EVIL()", "<evil onload='x'>&amp;\"", os.fsdecode(b"caf\xe9\xff"), "a\\evil{}|$(evil)\x1b[2J\uffff"]
FILES = ["@EVIL.png", '"><evil>.png', os.fsdecode(b"\xc3(.png"), "two\nlines,;.png"]
COMMANDS = [
    "audit MODEL DATA --sizes corrupted=4 --shifted <evil>=DATA",
    "layers MODEL DATA --measures all",
    "evaluate MODEL DATA --head probe",
    "shift MODEL DATA --corruptions fog --severities 1",
    "ood MODEL DATA --unseen =1+EVIL() --detectors knn,msp",
    "anomaly MODEL DATA --normal =1+EVIL() --method knn",
    "detect detector DATA",
    "duplicates DATA",
    "finetune MODEL DATA --steps 2 --restarts 1",
    "study study.toml",
    "cut MODEL DATA --layer layer.1",
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("names")
    save_vit(home / "MODEL", num_hidden_layers=2)
    for folder in write_scenes(home / "DATA", 60, seed=1, kinds=CLASSES).iterdir():
        for path, name in zip(sorted(folder.iterdir()), FILES, strict=False):
            path.rename(folder / name)
        (folder / "<evil>copy.png").write_bytes((folder / FILES[2]).read_bytes())
        (folder / "=EVIL broken.png").touch()
    run("ood", home / "MODEL", home / "DATA", "--unseen", CLASSES[0], "--detectors", "knn", "--out", home / "detector")
    (home / "study.toml").write_text(
        'steps = 0\ndata = ["DATA"]\n[[models]]\nname = \'=<evil>\\evil{|\'\nmodel = "MODEL"\n'
    )
    return home


class Page(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag != "evil" and "onload" not in dict(attributes)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_every_output(command, home, tmp_path):
    arguments = command.split()
    done = subprocess.run([UNSEEN, *arguments, "--out", tmp_path], cwd=home, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in (done.stdout + done.stderr).decode()
    for path in tmp_path.rglob("*.*"):
        if path.suffix == ".html":
            Page().feed(path.read_text())
        elif path.suffix == ".svg":
            assert not [element for element in ElementTree.parse(path).iter() if "evil" in element.tag]
        elif path.suffix == ".json":
            assert json.loads(path.read_text())
        elif path.suffix in (".md", ".tex"):
            text = path.read_text().replace("\\\\", "")
            assert "<evil>" not in text and "\\evil" not in text
        elif path.suffix == ".csv":
            with path.open(newline="", errors="surrogateescape") as file:
                rows = list(csv.reader(file))
            assert len({len(row) for row in rows}) == 1
            assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+"))]
    for finding in json.loads((tmp_path / "result.json").read_text()).get("findings", []):
        echoed = subprocess.run(["sh", "-c", f"printf '%s\\0' {finding['command']}"], capture_output=True, text=True)
        assert echoed.stdout.split("\0")[:-1] == shlex.split(finding["command"]) and not echoed.stderr


def test_saved_features_and_corrupted_copies_keep_every_image(home, tmp_path):
    saved = run("features", home / "MODEL", home / "DATA", "--out", tmp_path / "saved.safetensors")
    assert run("layers", "--features", tmp_path / "saved.safetensors")["classes"] == saved["classes"]
    run("corrupt", home / "DATA", "--corruptions", "fog", "--severities", 1, "--out", tmp_path)
    assert {folder.name for folder in (tmp_path / "fog/1").iterdir()} == set(CLASSES)
    assert len(list(tmp_path.glob("fog/1/*/*"))) == saved["samples"] == 4 * 61
