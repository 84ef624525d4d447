"""An audit from Python: live objects, and ranks."""

import json
import os
import subprocess
import sys

import transformers
from launch import free_port
from PIL import Image
from scenes import save_classifier, write_scenes
from support import run

import unseen


def test_modules_and_data_sets_give_what_their_files_do(tmp_path):
    train, test = (write_scenes(tmp_path / name, 20, seed) for seed, name in enumerate(("learn", "check")))
    save_classifier(tmp_path / "model", train)
    module = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "model")
    live = [(Image.open(path), path.parent.name) for path in sorted(train.glob("*/*"))]
    options = {"sizes": {"corrupted": 5}, "precision": "fp32"}
    result = unseen.audit([module, tmp_path / "model"], test, train=live, shifted={"again": live}, **options)
    assert result.models[0].answers == result.models[1].answers
    assert result.findings[0].kind == "comparison" and "cannot be told apart" in result.findings[0].text
    assert list(result.to_pandas().kind) == [finding.kind for finding in result.findings]


def test_ranks_join_only_when_asked(vit, pets, tmp_path):
    script = f"""
import json, torch.distributed as dist, unseen
dist.init_process_group("gloo")
if dist.get_rank() == 0:
    assert unseen.evaluate("{vit}", "{pets}").ranks == 1
for _ in range(2):
    result = unseen.layers("{vit}", "{pets}", ranks="all", no_cache=True).to_dict()
open(f"{{dist.get_rank()}}.json", "w").write(json.dumps(result))
dist.barrier()
"""
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    ranks = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | meeting | {"RANK": rank})
        for rank in "01"
    ]
    assert [rank.wait(timeout=200) for rank in ranks] == [0, 0]
    expected = run("layers", vit, pets)["layers"]
    for rank in "01":
        result = json.loads((tmp_path / f"{rank}.json").read_text())
        assert (result["ranks"], result["layers"]) == (2, expected)
