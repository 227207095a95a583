"""Runs every benchmark script here, or those named: `python benchmarks/run.py commands skinning`."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if path.stem != "run" and '__name__ == "__main__"' in path.read_text(encoding="utf-8")
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(SCRIPTS)
    if unknown := set(names) - set(SCRIPTS):
        sys.exit(f"No benchmark is named {unknown.pop()}. Choose among {', '.join(SCRIPTS)}.")
    failed = []
    for name in names:
        print(f"\n== {name} ==", flush=True)
        if subprocess.run([sys.executable, SCRIPTS[name]]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
