"""Starts the ranks of a job, as a launcher would."""

import json
import os
import socket
import subprocess

from support import UNSEEN


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def as_torchrun(rank, size, port):
    return {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def as_srun(rank, size, port):
    return {
        "SLURM_PROCID": rank,
        "SLURM_STEP_NUM_TASKS": size,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2],other",
        "MASTER_PORT": port,
    }


def start(arguments, variables, prefix=()):
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", **{name: str(value) for name, value in variables.items()}}
    command = [*prefix, UNSEEN, *map(str, arguments)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def start_all(*arguments, size=2, launcher=as_torchrun):
    port = free_port()
    return [start(arguments, launcher(rank, size, port)) for rank in range(size)]


def result_of(processes):
    """Only the leader may print."""
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    assert not any(printed for printed, _ in outputs[1:])
    result = json.loads(outputs[0][0])
    assert result["ranks"] == len(processes)
    return result


def run_on_ranks(*arguments, **job):
    return result_of(start_all(*arguments, "--json", **job))
