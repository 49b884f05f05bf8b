"""Caches helper kernels that a generator compiles in its own process: python3 helpers.py gfx906 gfx90a

They go to library/<arch>/, among other steps' files. So the outputs are globs, and a hit leaves the rest alone.
"""

import subprocess
import sys
from pathlib import Path

import kernelkiln

HERE = Path(__file__).resolve().parent


def compile_helpers(arch):
    output = HERE / "library" / arch / f"Kernels.so-000-{arch}.hsaco"
    output.parent.mkdir(parents=True, exist_ok=True)
    command = ["hipcc", "--genco", "-nogpuinc", "-O3", f"--offload-arch={arch}", "Kernels.hip", "-o", output]
    subprocess.run(command, cwd=HERE, check=True)


# With a step for each architecture, adding one compiles only that one.
for arch in sys.argv[1:] or ["gfx90a"]:
    step = kernelkiln.Step(outputs=f"library/{arch}/Kernels.so-*.hsaco", cwd=HERE)
    if step.restore() is None:
        compile_helpers(arch)
        step.store()
        print(f"{arch}: compiled")
    else:
        print(f"{arch}: restored")
