"""Options, the files that commands write, and stopping."""

import json
import os
import signal
import subprocess

import pytest
from support import UNSEEN, execute, read_csv, refusal, run


def test_mistakes_say_what_to_do(vit, pets):
    assert "did you mean 'layers'" in refusal("layer", vit, pets)
    assert "did you mean '--per-class'" in refusal("layers", "--perclass", 5, vit, pets)
    assert "choose from auto, cls, mean, first" in refusal("layers", vit, pets, "--pool", "max")
    assert "'many' is not a whole number" in refusal("layers", vit, pets, "--per-class", "many")
    assert "--folds: 1 is too small" in refusal("layers", vit, pets, "--folds", 1)
    assert "commas" in refusal("layers", vit, pets, "--unseen", "cat", "dog")
    assert "DATA is missing" in refusal("layers", vit)
    assert "--out is missing" in refusal("features", vit, pets)


def test_help_lists_every_option(vit, pets):
    text = execute("layers", "--help").stdout
    options = run("layers", vit, pets)["run"]["options"]
    assert all(f"--{name.replace('_', '-')}" in text or name.upper() in text for name in options)
    assert all(command in execute("--help").stdout for command in ("layers", "features", "evaluate", "list"))


def test_config_files_yield_to_flags_and_repeat_a_run(vit, pets, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text(f'model = "{vit}"\nper_class = 5\nclasses = ["cat", "dog"]\nrank-by = "nmi"\nstrict = true\n')
    result = run("layers", "--config", config, vit, pets, "--per-class", 6)
    assert (result["samples"], result["ranked_by"], result["run"]["options"]["strict"]) == (12, "nmi", True)
    (tmp_path / "again.json").write_text(json.dumps(result["run"]["options"]))
    assert run("layers", "--config", tmp_path / "again.json")["layers"] == result["layers"]
    config.write_text("sede = 1\r\n", encoding="utf-16")  # As PowerShell writes it.
    assert "did you mean 'seed'" in refusal("layers", vit, pets, "--config", config)


def test_saved_files_hold_the_result(vit, pets, tmp_path):
    result = run("layers", vit, pets, "--out", tmp_path)
    assert json.loads((tmp_path / "result.json").read_text()) == result
    for row, layer in zip(read_csv(tmp_path / "layers.csv"), result["layers"], strict=True):
        assert row["layer"] == layer["name"]
        assert [float(row[key]) for key in ("knn", "knn_low", "knn_high")] == [layer["knn"], *layer["knn_interval"]]


@pytest.mark.parametrize("name", ["report.html", "layers.csv", "charts/knn.svg"])
def test_files_that_we_did_not_write_or_that_were_edited_are_kept(name, vit, pets, tmp_path):
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    assert "unseen did not write it" in refusal("layers", vit, pets, "--out", tmp_path)
    file.unlink()
    run("layers", vit, pets, "--out", tmp_path)
    file.write_text("mine")
    assert "edited" in refusal("layers", vit, pets, "--out", tmp_path)
    assert file.read_text() == "mine"


def test_another_commands_result_stays_until_it_is_removed(vit, pets, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run("layers", vit, pets, "--out", tmp_path)
    assert "holds a result of `unseen layers`" in refusal("evaluate", vit, pets, "--out", tmp_path)
    (tmp_path / "result.json").unlink()
    run("evaluate", vit, pets, "--out", tmp_path)
    assert {path.name for path in tmp_path.rglob("[!.]*.*")} == {
        *(
            "notes.txt",
            "result.json",
            "report.html",
            "classes.csv",
            "confusion.csv",
            "predictions.csv",
            "confusion.svg",
        ),
        *("calibration.csv", "calibration.svg"),
    }


def test_features_replace_only_features(vit_copy, pets, tmp_path):
    weights = vit_copy / "model.safetensors"
    before = weights.read_bytes()
    assert "not written by `unseen features`" in refusal("features", vit_copy, pets, "--out", weights)
    assert weights.read_bytes() == before
    for count in (2, 3):
        assert (
            run("features", vit_copy, pets, "--per-class", count, "--out", tmp_path / "f.safetensors")["samples"]
            == 3 * count
        )


@pytest.mark.parametrize(("command", "out"), [("layers", "report"), ("features", "f.safetensors")])
def test_ctrl_c_stops_and_leaves_nothing(command, out, wide_vit, tmp_path):
    arguments = [command, wide_vit, "/usr/share/datasets/fashion-mnist", "--split", "all", "--out", tmp_path / out]
    with subprocess.Popen([UNSEEN, *arguments, "--threads", "1"], stderr=subprocess.PIPE, text=True) as process:
        progress = next(line for line in process.stderr if "/70,000 images" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert "/s" in progress and "left" in progress
    assert list(tmp_path.iterdir()) == []


def test_memory_does_not_hold_images_or_activations(wide_vit, tmp_path):
    def peak_megabytes(per_class):
        arguments = ["features", wide_vit, "/usr/share/datasets/fashion-mnist", "--per-class", str(per_class)]
        process = subprocess.Popen(
            [UNSEEN, *arguments, "--threads", "2", "--out", tmp_path / "f.safetensors"], stdout=subprocess.DEVNULL
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        return usage.ru_maxrss / 1024

    assert peak_megabytes(300) - peak_megabytes(10) < 40  # The extra inputs alone come to 1,700.


def test_a_run_keeps_to_its_cpus_and_names_its_normaliser(vit, pets):
    cpu = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", cpu, UNSEEN, "layers", vit, pets, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert result["run"]["threads"] == 1 and result["run"]["nmi_normaliser"].startswith("arithmetic mean")
