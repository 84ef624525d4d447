"""The commands as Python functions."""

import gc
import inspect
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, execute, read_tensors, refusal, run

import unseen

FASHION = "/usr/share/datasets/fashion-mnist"


def comparable(result):
    return {**result, "run": {key: value for key, value in result["run"].items() if key not in ("seconds", "cached")}}


def test_every_command_and_option_is_there_with_its_help_and_a_stub():
    names = [line.split()[0] for line in execute("--help").stdout.split("Commands:\n")[1].split("\n\n")[0].splitlines()]
    stub = Path(unseen.__file__).with_name("commands.pyi").read_text()
    assert len(names) >= 8
    for name in names:
        function = getattr(unseen, name)
        flags = {line.split()[0] for line in execute(name, "--help").stdout.splitlines() if line.startswith("  --")}
        parameters = inspect.signature(function).parameters.values()
        keywords = {"--" + p.name.replace("_", "-") for p in parameters if p.kind == p.KEYWORD_ONLY}
        assert keywords == flags - {"--json", "--help"}
        assert all(f"{p.name}: " in function.__doc__ for p in parameters) and f"def {name}(" in stub


@pytest.mark.parametrize(
    ("command", "options", "flags"),
    [
        (
            "layers",
            {"unseen": ["cat", "dog"], "measures": "all", "seed": np.int64(3)},
            "--unseen cat,dog --measures all --seed 3",
        ),
        ("layers", {"mean": (0.4, 0.5, 0.6), "size": 32, "per_class": 9}, "--mean 0.4,0.5,0.6 --size 32 --per-class 9"),
        ("evaluate", {"precision": "fp32", "strict": True}, "--precision fp32 --strict"),
    ],
)
def test_results_and_files_are_those_of_the_command_line(command, options, flags, vit, pets, tmp_path):
    result = getattr(unseen, command)(vit, pets, **options)
    assert comparable(result.to_dict()) == comparable(run(command, vit, pets, *flags.split(), "--out", tmp_path / "a"))
    assert result.save(tmp_path / "b") == tmp_path / "b/report.html"
    files = [{path.name: path.read_bytes() for path in (tmp_path / side).rglob("*.[cs][sv][vg]")} for side in "ab"]
    assert len(files[0]) >= 4 and files[0] == files[1]


def test_training_is_that_of_the_command_line(vit, pets, tmp_path):
    result = unseen.finetune(vit, pets, steps=3, batch_size=8, out=tmp_path / "a")
    assert (
        result.history
        == run("finetune", vit, pets, "--steps", 3, "--batch-size", 8, "--out", tmp_path / "b")["history"]
    )


def test_a_result_has_attributes_tables_and_a_report(vit, pets, tmp_path):
    result = unseen.layers(vit, pets)
    assert result.layers[1].knn == result["layers"][1]["knn"] and "best_layer" in dir(result)
    assert result.verdict in repr(result)
    with pytest.raises(AttributeError, match="best_layer"):
        _ = result.best
    result.save(tmp_path)
    pd.testing.assert_frame_equal(result.to_pandas(), pd.read_csv(tmp_path / "layers.csv"))
    assert len(unseen.evaluate(vit, pets).to_pandas("predictions")) == 36
    assert result._repr_html_().count("&lt;svg") >= 4
    copied = pickle.loads(pickle.dumps(result))
    assert "best_layer" in copied and (copied.to_dict(), copied._repr_html_()) == (
        result.to_dict(),
        result._repr_html_(),
    )
    with pytest.raises(unseen.Error, match="holds a result of `unseen layers`"):
        unseen.evaluate(vit, pets).save(tmp_path)


def test_features_come_as_arrays_that_outlive_their_result_and_can_be_scored(vit, pets, tmp_path):
    result = unseen.features(vit, pets)
    arrays, paths = result.arrays, result.paths
    assert read_tensors(result.save(tmp_path / "own.safetensors"))[0].keys() == arrays.keys()
    del result
    gc.collect()
    run("features", vit, pets, "--out", tmp_path / "f.safetensors")
    saved, metadata = read_tensors(tmp_path / "f.safetensors")
    assert paths == json.loads(metadata["paths"]) and set(arrays) == set(saved)
    assert all(np.array_equal(arrays[name], saved[name]) for name in saved)
    direct = [layer.knn for layer in unseen.layers(vit, pets).layers]
    assert [layer.knn for layer in unseen.layers(features=arrays).layers] == direct
    assert unseen.layers(features=saved["layer.2"], labels=[path[:3] for path in paths]).layers[0].knn == direct[2]


def test_arguments_win_over_a_config_file(vit, pets, tmp_path):
    (tmp_path / "run.toml").write_text('per_class = 5\nclasses = ["cat", "dog"]')
    assert unseen.layers(vit, pets, config=tmp_path / "run.toml").samples == 10
    assert unseen.layers(vit, pets, config=tmp_path / "run.toml", per_class=0).samples == 24


def test_mistakes_are_ordinary_exceptions_in_the_commands_words(vit, pets):
    with pytest.raises(ValueError, match="no such folder") as raised:
        unseen.layers(vit, "absent")
    assert refusal("layers", vit, "absent") == f"error: {raised.value}\n"
    assert pickle.loads(pickle.dumps(raised.value)).remedy == raised.value.remedy
    for options in ({"perclass": 1}, {"per_class": "many"}, {"strict": 1}, {"classes": object()}):
        with pytest.raises(TypeError):
            unseen.layers(vit, pets, **options)
    for model, data in ((3, pets), (vit, 3)):
        with pytest.raises(TypeError, match="not a int"):
            unseen.layers(model, data)


def test_torchs_settings_neither_matter_nor_change(vit, pets, tmp_path):
    def settings():
        backend = torch.backends.mkldnn.matmul.fp32_precision
        return torch.get_num_threads(), torch.get_default_dtype(), backend, torch.get_rng_state().tolist()

    expected = unseen.layers(vit, pets, no_cache=True, measures="all").layers
    threads, _, backend, _ = settings()
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float64)
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
        before = settings()
        with torch.inference_mode(), torch.autocast("cpu"):
            assert unseen.layers(vit, pets, no_cache=True, measures="all").layers == expected
            unseen.finetune(vit, pets, steps=1, threads=2, out=tmp_path)
        assert settings() == before
        with ThreadPoolExecutor() as pool:
            assert pool.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
        torch.backends.mkldnn.matmul.fp32_precision = backend


def test_calls_from_several_threads(vit, pets):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: unseen.layers(vit, pets).layers, range(4)))
    assert results == results[:1] * 4


def test_other_threads_run_progress_shows_and_ctrl_c_stops(wide_vit, vit, pets, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts by ignoring it.
    shown, has_progress = [], threading.Event()
    monkeypatch.setattr(sys.stderr, "write", lambda text: (shown.append(text), has_progress.set()))
    threading.Thread(target=lambda: has_progress.wait(60) and os.kill(os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        unseen.layers(wide_vit, FASHION, split="all", threads=1)
    assert "/70,000 images" in shown[0]
    assert 0 < unseen.cache().models[0].images < 70_000
    assert unseen.layers(vit, pets).samples == 36


@pytest.mark.parametrize("program", ["import _unseen", "import sys, _unseen_command; sys.exit(_unseen_command.main())"])
def test_another_torch_is_named_before_anything_is_loaded(program, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.3.1+cpu'\n")
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "and torch 2.3.1+cpu is installed\n  fix: pip install 'torch==" in done.stderr


def test_a_type_checker_sees_the_options(tmp_path):
    if not (mypy := shutil.which("mypy", path=Path(sys.executable).parent)):
        pytest.skip("mypy comes with `make lint`")
    (tmp_path / "use.py").write_text(
        'import unseen\nunseen.layers("m", "d", per_class=3).save("o")\nunseen.layers(pool="max")\n'
    )
    done = subprocess.run([mypy, tmp_path / "use.py"], cwd=ROOT, capture_output=True, text=True)
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3"]
