"""Generates a profiler for each block size, and has Kiln build them: JSON goes in and comes out.

python3 profile.py [KILN]
"""

import json
import subprocess
import sys
from pathlib import Path

BLOCKS = [64, 256]
UNROLLS = [1, 4]

folder = Path(__file__).parent
(folder / "generated").mkdir(exist_ok=True)
for block in BLOCKS:
    for unroll in UNROLLS:
        (folder / f"generated/scale_{block}_{unroll}.cu").write_text(
            f'#include "candidate.cuh"\nstatic Candidate<{block}, {unroll}> candidate_{block}_{unroll};\n'
        )

# main.cpp compiles once for all the programs. Each program's candidates merge into one unit.
profilers = {
    "kind": "executable",
    "matrix": {"block": BLOCKS},
    "sources": ["main.cpp", "generated/scale_{block}_*.cu"],
    "include_dirs": ["."],
    "archs": ["sm_90"],
    "merge": "target",
    "timeout": "3m",
    "output": "out/profile-{block}",
}
kiln = sys.argv[1] if len(sys.argv) > 1 else "kiln"
finished = subprocess.run(
    [kiln, "build", "-f", "-", "--json", "--keep-going"],
    input=json.dumps({"targets": {"profilers": profilers}}),
    stdout=subprocess.PIPE,
    text=True,
    cwd=folder,
)
if finished.stdout:
    for output in json.loads(finished.stdout)["outputs"]:
        print(f"block {output['variant']['block']}: {output['state']} {output['path']}")
sys.exit(finished.returncode)
