"""Runs every benchmark, or those named: python -m bench [NAME...]"""

import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).parent
NAMES = sorted(
    [path.stem for path in _HERE.glob("[a-z]*.py") if "__main__" in path.read_text()]
    + [path.parent.name for path in _HERE.glob("*/__main__.py")]
)

failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"bench.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
