"""Several ranks give what one does, and the loss of one ends the job."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import torch
from cases import build
from launch import as_srun, as_torchrun, free_port, result_of, run_on_ranks, start, start_all
from scenes import write_scenes
from support import UNSEEN, read_tensors, run, save_resnet, write_images


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_scenes(folder / "train", 21, seed=1, kinds=["bird", "cat", "dog"])
    write_scenes(folder / "test", 13, seed=2, kinds=["bird", "cat", "dog"])
    (folder / "test/dog/broken.png").write_bytes(b"\x89PNG")
    return folder


def without_run(result):
    if isinstance(result, list):
        return [without_run(item) for item in result]
    if isinstance(result, dict):
        return {
            key: without_run(value) for key, value in result.items() if key not in ("run", "ranks", "file", "folder")
        }
    return result


def assert_same_weights(first, second):
    ours, theirs = (read_tensors(folder / "model/model.safetensors")[0] for folder in (first, second))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(("size", "launcher"), [(2, as_torchrun), (3, as_srun)])
def test_features_are_the_same_bits(size, launcher, vit, data, tmp_path):
    one = run("features", vit, data, "--out", tmp_path / "one.safetensors")
    many = run_on_ranks("features", vit, data, "--out", tmp_path / "many.safetensors", size=size, launcher=launcher)
    assert (tmp_path / "many.safetensors").read_bytes() == (tmp_path / "one.safetensors").read_bytes()
    assert many["skipped"] == one["skipped"] != []
    assert many["run"]["threads"] == max(one["run"]["threads"] // size, 1)


@pytest.mark.parametrize(
    "command",
    [
        "layers MODEL DATA",
        "layers MODEL DATA --per-class 2 --batch-size 8",
        "shift MODEL DATA --corruptions noise --severities 2 --head probe",
        "ood MODEL DATA --unseen dog --detectors knn,odin",
        "anomaly MODEL DATA --normal cat --method patchcore",
        "duplicates DATA",
        "audit MODEL DATA --sizes corrupted=8,layers=3",
    ],
)
def test_results_are_the_same(command, vit, data):
    arguments = [{"MODEL": vit, "DATA": data}.get(word, word) for word in command.split()]
    assert without_run(run_on_ranks(*arguments)) == without_run(run(*arguments))


def test_corrupted_files_are_the_same(data, tmp_path):
    options = ("corrupt", data, "--corruptions", "fog", "--severities", 1, "--out")
    assert run_on_ranks(*options, tmp_path / "two")["files"] == run(*options, tmp_path / "one")["files"] == 39
    assert subprocess.run(["diff", "-r", tmp_path / "one", tmp_path / "two"]).returncode == 0


@pytest.mark.parametrize(
    ("case", "changes", "options"),
    [
        ("resnet", {}, ("--batch-size", 11)),
        ("resnet", {}, ("--batch-size", 9, "--micro-batch", 8)),  # Its last part leaves a rank without an image.
        ("cvt", {"drop_path_rate": [0.0, 0.3, 0.3]}, ("--batch-size", 8)),
        ("swin", {"drop_path_rate": 0.3}, ("--batch-size", 40)),
    ],
)
def test_twenty_steps_give_the_same_weights(case, changes, options, data, tmp_path):
    build(case, tmp_path / "start", data / "train", **changes)
    shutil.copytree(data, tmp_path / "data")
    (tmp_path / "data/train/cat/broken.png").touch()
    command = ("finetune", tmp_path / "start", tmp_path / "data", "--steps", 20, "--optimizer", "sgd", "--lr", 0.003)
    command += ("--precision", "fp32", "--restarts", 1, *options, "--out")
    one, two = run(*command, tmp_path / "one"), run_on_ranks(*command, tmp_path / "two")
    assert two["losses"] == pytest.approx(one["losses"], abs=1e-4) and two["skipped"] == one["skipped"]
    assert_same_weights(tmp_path / "one", tmp_path / "two")


def test_torchrun_runs_one_command_after_another(vit, data, tmp_path):
    (tmp_path / "study.toml").write_text(f'models = ["{vit}"]\ndata = ["{data}"]\nsteps = 2\nrestarts = 1\n')
    script = f"{UNSEEN} layers {vit} {data} --out layers && {UNSEEN} study study.toml --out study"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    subprocess.run([*torchrun, "--no-python", "sh", "-c", script], cwd=tmp_path, check=True, timeout=300)
    assert [json.loads((tmp_path / name / "result.json").read_text())["ranks"] for name in ("layers", "study")] == [
        2,
        2,
    ]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_rank_ends_a_pass_which_then_resumes(lost, wide_vit, cache, tmp_path):
    images = write_images(tmp_path / "images", {"a": 1500, "b": 1500}, size=(8, 8))
    command = ("features", wide_vit, images, "--out", tmp_path / "out.safetensors", "--threads", 1)
    ranks = start_all(*command)
    while not list(cache.glob("*.safetensors")):
        assert ranks[0].poll() is None
        time.sleep(0.02)
    ranks.pop(lost).kill()
    message = ranks[0].communicate(timeout=20)[1]
    assert ranks[0].returncode == 1 and f"rank {1 - lost} of 2: another rank was lost" in message
    assert not (tmp_path / "out.safetensors").exists()
    assert 0 < run_on_ranks(*command)["run"]["cached"] < 3000


def test_a_lost_rank_ends_training_which_then_resumes(data, tmp_path):
    save_resnet(tmp_path / "start")
    command = ("finetune", tmp_path / "start", data, "--steps", 40, "--every", 10, "--batch-size", 8, "--restarts", 1)
    whole = run_on_ranks(*command, "--out", tmp_path / "whole")
    ranks = start_all(*command, "--out", tmp_path / "cut")
    while not (tmp_path / "cut/model/model.safetensors").exists():
        time.sleep(0.005)
    time.sleep(0.05)
    ranks[1].kill()
    assert "another rank was lost" in ranks[0].communicate(timeout=20)[1]
    assert run_on_ranks(*command, "--out", tmp_path / "cut")["losses"] == whole["losses"]


def test_ranks_that_differ_say_how(vit, data, tmp_path):
    def messages(*commands, folders=(".", ".")):
        port = free_port()
        ranks = [
            start(command, as_torchrun(rank, 2, port), ["env", "-C", folders[rank]])
            for rank, command in enumerate(commands)
        ]
        said = [rank.communicate(timeout=60)[1] for rank in ranks]
        assert [rank.returncode for rank in ranks] == [1, 1]
        return said

    assert all(
        "different commands or options" in text for text in messages(("layers", vit, data), ("evaluate", vit, data))
    )
    command = ("layers", vit, ".")
    assert all(
        "different images" in text for text in messages(command, command, folders=(data / "train", data / "test"))
    )
    for name, side in (("a", 48), ("b", 56)):
        save_resnet(tmp_path / name / "model", side=side)
    command = ("anomaly", "model", data, "--normal", "cat")
    assert all(
        "different models" in text for text in messages(command, command, folders=(tmp_path / "a", tmp_path / "b"))
    )
    command = ("layers", vit, data, "--strict")
    leader, other = messages(command, command)
    assert "rank 1 has stopped" in leader and "broken.png" in other


def test_a_rank_can_run_alone(vit, data):
    alone = start(("evaluate", vit, data, "--ranks", "one", "--json"), as_torchrun(0, 2, free_port()))
    assert result_of([alone])["samples"] == 39
    assert run("evaluate", vit, data, env={"SLURM_NTASKS": 4, "SLURM_PROCID": 0})["ranks"] == 1  # A batch script.


@pytest.fixture
def two_hosts():
    """Network namespaces at 10.77.0.1 and 10.77.0.2, each with one end of a cable that is named `wire`."""
    hosts = [f"unseen-{os.getpid()}-{number}" for number in (1, 2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", hosts[0]], capture_output=True).returncode:
        pytest.skip("making a network namespace takes root and iproute2")
    try:
        steps = [f"netns add {hosts[1]}", f"-n {hosts[0]} link add wire type veth peer name wire netns {hosts[1]}"]
        for number, host in enumerate(hosts, 1):
            steps += [
                f"-n {host} {step}"
                for step in (f"addr add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up")
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield hosts
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host])


def start_on(hosts, *arguments):
    network = {"MASTER_ADDR": "10.77.0.1", "GLOO_SOCKET_IFNAME": "wire"}
    return [
        start(arguments, as_torchrun(rank, 2, 29500) | network, ["ip", "netns", "exec", host])
        for rank, host in enumerate(hosts)
    ]


def test_across_two_network_namespaces(two_hosts, data, tmp_path):
    save_resnet(tmp_path / "start")
    command = ("layers", tmp_path / "start", data, "--no-cache")
    assert without_run(result_of(start_on(two_hosts, *command, "--json"))) == without_run(run(*command))
    command = ("finetune", tmp_path / "start", data, "--steps", 20, "--optimizer", "sgd", "--lr", 0.003)
    command += ("--batch-size", 8, "--precision", "fp32", "--out")
    run(*command, tmp_path / "one")
    result_of(start_on(two_hosts, *command, tmp_path / "two", "--json"))
    assert_same_weights(tmp_path / "one", tmp_path / "two")


@pytest.mark.slow
def test_a_cut_cable_ends_the_job(two_hosts, data, tmp_path):
    save_resnet(tmp_path / "start")
    ranks = start_on(two_hosts, "finetune", tmp_path / "start", data, "--steps", 90_000, "--out", tmp_path / "out")
    while not (tmp_path / "out/training.safetensors").exists():
        time.sleep(0.05)
    subprocess.run(["ip", "-n", two_hosts[1], "link", "set", "wire", "down"], check=True)
    assert all("another rank was lost" in rank.communicate(timeout=60)[1] for rank in ranks)
