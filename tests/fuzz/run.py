"""Fuzzes our parsers with libFuzzer, ASan and UBSan. Inputs that fail are left in build/fuzz/findings."""

import argparse
import json
import os
import re
import resource
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/fuzz"
PROGRAM = FOLDER / "parsers"
PARSERS = ["safetensors", "torch_file", "numpy", "idx", "cifar", "table", "class_names", "model_config", "shape"]
# Those, and the sources that are compiled in a batch with them. The rest comes from the ordinary build.
INSTRUMENTED = re.compile(
    r"/(fuzz|src/unseen)/(parsers|formats/(?!toml|image|hdf5)\w+|core/(json|text|tensor)|features/(features|foreign_features|row_labels)"
    r"|data/(arrays\w*|columns|dataset|head_classes|list_table|recipe|clouds/\w+)"
    r"|models/(?!http|hub|foreign|layer_finder|repository)\w+)\.cpp\b"
)
SANITISERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"]


def ninja(*arguments):
    return subprocess.check_output(["cmake", "--build", ROOT / "build", "--", *arguments], text=True)


def is_instrumented(unit):
    source = Path(unit["file"])
    return INSTRUMENTED.search(source.read_text() if source.parent.name == "Unity" else str(source))


def compile_one(compiler, unit):
    source = Path(unit["file"])
    target = FOLDER / f"{source.parent.name}-{source.stem}.o"
    rules = target.with_suffix(".d")
    needs = [ROOT / "build" / name for name in rules.read_text().split()[1:] if name != "\\"] if target.exists() else []
    if not needs or any(not file.exists() or file.stat().st_mtime > target.stat().st_mtime for file in needs):
        words = shlex.split(unit["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if re.match(r"-(D|I|isystem|std=)", word)]
        options = ["-O1", "-gline-tables-only", "-w", "-MMD", "-D_GLIBCXX_ASSERTIONS", *SANITISERS]
        subprocess.run([compiler, *flags, *options, "-c", source, "-o", target], check=True, cwd=ROOT / "build")
    return target


def build(compiler, jobs):
    units = json.loads((ROOT / "build/compile_commands.json").read_text())
    with ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(lambda unit: compile_one(compiler, unit), filter(is_instrumented, units)))
    linked = shlex.split(ninja("-t", "commands", "dump_pixels").splitlines()[-1])
    libraries = [word for word in linked if re.search(r"\.(a|so)\b|^-l|^-Wl,-rpath", word)]
    wrap = "-Wl,--wrap=_ZN6unseen8map_fileERKNSt10filesystem7__cxx114pathE"
    command = [compiler, *SANITISERS, *objects, *libraries, "-l:libgomp.so.1", wrap, "-o", PROGRAM]
    subprocess.run(command, check=True, cwd=ROOT / "build")


def plant_seeds():
    sys.path[:0] = [str(ROOT / "tests/commands"), str(ROOT / "bench")]
    from seeds import seeds

    for parser, inputs in seeds(FOLDER / "files").items():
        (FOLDER / "corpus" / parser).mkdir(parents=True)
        for number, data in enumerate(inputs):
            (FOLDER / "corpus" / parser / f"seed-{number}").write_bytes(data)


def fuzz(parser, minutes):
    """Goes on until it has had that much of a CPU, however busy the machine is."""
    environment = {
        **os.environ,
        "UNSEEN_FUZZ": parser,
        "UNSEEN_FUZZ_FOLDER": str(FOLDER / "files"),
        "ASAN_OPTIONS": "detect_leaks=0:detect_container_overflow=0",  # LibTorch is not built for either.
        "OMP_NUM_THREADS": "1",
    }
    options = ["-timeout=60", "-rss_limit_mb=4096", "-max_len=16384", "-print_final_stats=1"]
    options.append(f"-dict={ROOT}/tests/fuzz/words.dict")
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    used = inputs = 0
    while used < 60 * minutes:
        limit = f"-max_total_time={int(60 * minutes - used) + 5}"
        command = [
            PROGRAM,
            *options,
            limit,
            f"-artifact_prefix={FOLDER}/findings/{parser}-",
            FOLDER / "corpus" / parser,
        ]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        inputs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", done.stderr)))
        if done.returncode != 0:
            (FOLDER / f"findings/{parser}.log").write_text(done.stderr)
            print(f"{parser}: failed after {inputs:,} inputs; see {FOLDER}/findings/{parser}.log", flush=True)
            return False
    print(f"{parser}: {inputs:,} inputs in {used / 60:.1f} minutes of CPU, and no finding", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", help=f"by default all: {', '.join(PARSERS)}")
    parser.add_argument("--minutes", type=float, default=10, help="for each")
    parser.add_argument("--compiler", default="clang++-19")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="for compiling")
    options = parser.parse_args()
    (FOLDER / "findings").mkdir(parents=True, exist_ok=True)
    build(options.compiler, options.jobs)
    if not (FOLDER / "corpus").exists():
        plant_seeds()
    passed = [fuzz(name, options.minutes) for name in options.parsers or PARSERS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
