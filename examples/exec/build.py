"""Runs generate.py through the cache: python3 build.py gfx906 gfx90a"""

import os
import shutil
import subprocess
import sys

command = ["python3", "generate.py", "library", *sorted(sys.argv[1:] or ["gfx906"])]
if shutil.which("kiln"):
    command = ["kiln", "exec", "--out", "library", "--", *command]
sys.exit(subprocess.run(command, cwd=os.path.dirname(os.path.abspath(__file__))).returncode)
