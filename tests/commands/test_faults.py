"""Every command that writes, killed at random moments and on a disk that fills up.

UNSEEN_TEST_FAULTS says how many times each meets each fault.
"""

import json
import os
import random
import shutil
import subprocess
import time

import pytest
from frames import write_list
from scenes import write_scenes
from support import UNSEEN, execute, run

FAULTS = int(os.environ.get("UNSEEN_TEST_FAULTS", "2"))
COMMANDS = {
    "audit": "MODEL DATA --sizes corrupted=4,layers=3",
    "layers": "MODEL DATA",
    "features": "MODEL DATA",
    "evaluate": "MODEL DATA",
    "shift": "MODEL DATA --corruptions fog --severities 1 --no-depth",
    "ood": "MODEL DATA --unseen dog --detectors knn,msp --no-depth",
    "anomaly": "MODEL DATA --normal cat --method knn",
    "detect": "detector DATA",
    "corrupt": "DATA --corruptions noise --severities 1",
    "replicate": "old.csv new.csv --column top1",
    "duplicates": "DATA",
    "sample": "votes.csv --per-class 3 --method top-images",
    "finetune": "MODEL DATA --steps 12 --every 3 --batch-size 8 --restarts 1 --keep-best",
    "adapt": "MODEL --source DATA/train --target DATA/test --steps 12 --every 3 --batch-size 8 --seeds 2",
    "prompt": "CLIP DATA --method cocoop,probe --shots 2 --seeds 2 --steps 9",
    "multimodal": "frames/list.csv --encoder MODEL --objective hcmoco --size 32 --steps 4 --every 2 --batch-size 4",
    "study": "study.toml",
    "cut": "MODEL DATA --layer layer.1",
}
# These commands add to their folder, and refuse other settings. The others replace an earlier result.
RESUME = {"corrupt", "finetune", "adapt", "prompt", "multimodal", "study"}
TIMED = ("result.json", "report.html", "savings.csv", "training.safetensors", ".unseen-files.json")


@pytest.fixture(scope="module")
def home(tmp_path_factory, vit, clip):
    home = tmp_path_factory.mktemp("faults")
    (home / "MODEL").symlink_to(vit)
    (home / "CLIP").symlink_to(clip.folder)
    write_scenes(home / "DATA/train", 40, seed=1, kinds=["bird", "cat", "dog"])
    write_scenes(home / "DATA/test", 10, seed=2, kinds=["bird", "cat", "dog"])
    run("ood", vit, home / "DATA", "--unseen", "dog", "--detectors", "knn", "--out", home / "detector")
    for name, drop in (("old", 0), ("new", 9)):
        (home / f"{name}.csv").write_text("model,top1\n" + "".join(f"m{i},{60 + i * i - drop}\n" for i in range(6)))
    (home / "votes.csv").write_text("path,label,selected,annotators\n" + "".join(f"{i},a,{i},10\n" for i in range(11)))
    write_list(home / "frames", ["rdkm"] * 8, tests=2)
    (home / "study.toml").write_text('models = ["MODEL"]\ndata = ["DATA"]\nseeds = [0, 1]\nsteps = 3\nrestarts = 1\n')
    return home


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".tmp"
    }


class Trial:
    """One command, which writes to `disk`/out and keeps its cache in `disk`/cache."""

    def __init__(self, name, disk):
        self.disk, self.out = disk, disk / "out"
        target = self.out / "features.safetensors" if name == "features" else self.out
        self.arguments = [name, *COMMANDS[name].split(), "--out", str(target), "--threads", "1", "--quiet"]
        self.env = {"UNSEEN_CACHE_DIR": str(disk / "cache")}
        self.earlier = (
            []
            if name in RESUME
            else ["--seed", "1", *(["--per-class", "9"] if "DATA" in self.arguments and name != "detect" else [])]
        )

        self.reset()
        start = time.perf_counter()
        self.expected = self.finish()
        self.seconds = time.perf_counter() - start

    def reset(self):
        for folder in (self.out, self.disk / "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        self.out.mkdir()
        (self.out / "notes.txt").write_text("the user's own")
        if self.earlier:
            run(*self.arguments, *self.earlier)
        self.before = files_in(self.out)

    def finish(self):
        run(*self.arguments, env=self.env)
        return files_in(self.out)

    def check(self):
        """Each file is whole, as it was or as it will be; and a rerun ends as an undisturbed run did."""
        now = files_in(self.out)
        assert self.before.keys() & self.expected.keys() <= now.keys()
        for name, content in now.items():
            if name.endswith(".json"):
                assert json.loads(content)
            if name.endswith(".html"):
                assert content.endswith(b"</html>\n")
            if not name.endswith(TIMED) and self.earlier:
                assert content in (self.before.get(name), self.expected.get(name)), name
        after = self.finish()
        assert after.keys() == self.expected.keys()
        assert [name for name in after if after[name] != self.expected[name] and not name.endswith(TIMED)] == []


def test_every_command_that_writes_is_here():
    listed = execute("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    assert {line.split()[0] for line in listed.splitlines()} == {*COMMANDS, "cache", "list"}


@pytest.mark.parametrize("name", COMMANDS)
def test_killed(name, home, tmp_path, monkeypatch):
    monkeypatch.chdir(home)
    trial, chance = Trial(name, tmp_path), random.Random(name)
    for number in range(FAULTS):
        trial.reset()
        with subprocess.Popen([UNSEEN, *trial.arguments], env=os.environ | trial.env, stdout=subprocess.DEVNULL) as job:
            if number % 2:
                time.sleep(chance.uniform(0.3, 1) * trial.seconds)
            else:  # Writing takes a small part of the time, so every other blow is aimed at it.
                while job.poll() is None and not list(trial.out.glob("**/.unseen-*.tmp")):
                    pass
                time.sleep(chance.uniform(0, 0.004))
            job.kill()
        trial.check()


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "disk", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_on_a_full_disk(name, home, small_disk, monkeypatch):
    monkeypatch.chdir(home)
    trial, chance = Trial(name, small_disk), random.Random(name)
    written = sum(map(len, trial.expected.values()))
    for _ in range(FAULTS):
        trial.reset()
        with (small_disk / "ballast").open("w") as ballast:
            os.posix_fallocate(
                ballast.fileno(), 0, shutil.disk_usage(small_disk).free - chance.randrange(written * 9 // 10)
            )
        done = execute(*trial.arguments, env=trial.env)
        assert done.returncode == 1 and "No space left on device\n  fix: free some space" in done.stderr, done.stderr
        assert ".tmp" not in done.stderr and not list(small_disk.rglob("*.tmp"))
        assert all(
            files_in(trial.out)[file] == old for file, old in trial.before.items() if file != ".unseen-files.json"
        )
        (small_disk / "ballast").unlink()
        trial.check()
