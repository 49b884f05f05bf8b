"""Edits an extension under `load` and under `setup.py`, and checks its answers. Needs PyTorch and a GPU.

    python3 bench/pytorch.py

Each of the four series has two cores of its own, and they run at once where there are eight.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KILN = Path(__file__).resolve().parent.parent / "dist"
SOURCE = """#include <torch/extension.h>
__global__ void scale(float *x) { x[threadIdx.x] *= KERNEL_VALUE; }
torch::Tensor scaled(torch::Tensor x) {
  TORCH_CHECK(x.is_cuda(), "x must be on the GPU");
  scale<<<1, x.numel()>>>(x.data_ptr<float>());
  return x + HOST_VALUE;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("scaled", &scaled); }
"""
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="ext", ext_modules=[CUDAExtension("ext", ["k.cu"])], cmdclass={"build_ext": BuildExtension})
"""
LOAD = 'from torch.utils.cpp_extension import load\next = load("ext", ["k.cu"], build_directory="build")\n'
CHECK = "x = torch.arange(32.0).cuda()\nassert torch.equal(ext.scaled(x.clone()), x * {kernel} + {host})\n"
EDITS = [("cold", 2, 1), ("first kernel edit", 3, 1), ("next kernel edit", 4, 1), ("host edit", 4, 2)]


def compile_seconds(folder: Path) -> float:
    """Of the last compile, by Ninja's log."""
    lines = next(folder.rglob(".ninja_log")).read_text().splitlines()
    start, end, *_ = [line.split("\t") for line in lines if ".o\t" in line][-1]
    return (int(end) - int(start)) / 1000


def series(builder: str, cached: bool, cores: list[int]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "build").mkdir()
        (folder / "setup.py").write_text(SETUP)
        env = {**os.environ, "PATH": f"{KILN}:{os.environ['PATH']}", "KILN_DIR": f"{name}/store"}
        env |= {"TORCH_NO_COMPILER_WRAPPER": "1", **({"PYTORCH_NVCC": "kiln nvcc"} if cached else {})}

        def run(*argv: str) -> str:
            pinned = ["taskset", "-c", ",".join(map(str, cores)), *argv]
            done = subprocess.run(pinned, cwd=folder, env=env, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"{argv} failed:\n{done.stdout}{done.stderr}")
            return done.stdout

        try:
            for title, kernel, host in EDITS if cached else EDITS[:2]:
                text = SOURCE.replace("KERNEL_VALUE", str(kernel)).replace("HOST_VALUE", str(host))
                (folder / "k.cu").write_text(text)
                check = CHECK.format(kernel=kernel, host=host)
                started = time.monotonic()
                if builder == "setup.py":
                    run(sys.executable, "setup.py", "build_ext", "--inplace")
                run(sys.executable, "-c", "import torch\n" + (LOAD if builder == "load" else "import ext\n") + check)
                figures = f"compile {compile_seconds(folder):.1f} s, in all {time.monotonic() - started:.1f} s"
                if cached:
                    stats = json.loads(run("kiln", "stats", "--zero", "--json"))
                    figures += f"; steps {stats['steps']}, {stats['events']}, bypasses {stats['bypasses']}"
                print(f"{builder}, {'Kiln' if cached else 'plain'}, {title}: {figures}", flush=True)
        finally:
            run("kiln", "server", "stop")


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    runs = [(builder, cached) for builder in ("load", "setup.py") for cached in (True, False)]
    at_once = len(cores) >= 2 * len(runs)
    with ThreadPoolExecutor(len(runs) if at_once else 1) as pool:
        starts = [2 * at * at_once for at in range(len(runs))]
        futures = [pool.submit(series, *one, cores[start : start + 2]) for one, start in zip(runs, starts)]
        for future in futures:
            future.result()


main()
