"""Tests and times Aleator on this machine's GPU, and writes a report.

Usage: python3 run.py [--device DEVICE] [--report FILE]

It needs the Python and the torch that the kit was made for, and no network or compiler.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

KIT = Path(__file__).resolve().parent
# In seconds. Together they stay under ten minutes.
LIMITS = {"Machine": 60, "Tests": 380, "Benchmarks": 120}
DESCRIBE = """
import platform, sys, torch, aleator
device = torch.device(sys.argv[1])
torch.zeros(1, device=device)
print("Python", platform.python_version(), "torch", torch.__version__)
print("aleator", aleator.__version__)
print(torch.cuda.get_device_name(device) if device.type == "cuda" else device)
"""


def run(title: str, arguments: list[str], environment: dict[str, str]) -> tuple[bool, str]:
    """Whether it succeeded, and its section of the report."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            status = subprocess.run(
                [sys.executable, "-u", *arguments],
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=LIMITS[title],
            ).returncode
            verdict = "passed" if status == 0 else f"FAILED with the status {status}"
        except subprocess.TimeoutExpired:
            verdict = f"FAILED, since it took over {LIMITS[title]} s"
        output.seek(0)
        return verdict == "passed", f"## {title}: {verdict}\n\n````text\n{output.read()}````\n\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda", help="cuda by default; cpu works too")
    parser.add_argument("--report", type=Path, default=Path("report.md"), help="the file to write")
    options = parser.parse_args()
    (wheel,) = KIT.glob("aleator-*.whl")
    if f"-cp3{sys.version_info.minor}-" not in wheel.name:
        sys.exit(f"this kit has {wheel.name}, for another Python; make one with --python")
    tests = ["-m", "pytest", "-q", "-ra", "--tb=short", "-p", "no:cacheprovider"]
    parts = {
        "Machine": ["-c", DESCRIBE, options.device],
        "Tests": [*tests, str(KIT / "tests")],
        "Benchmarks": [str(KIT / "device.py"), options.device],
    }
    with tempfile.TemporaryDirectory() as site, options.report.open("w") as report:
        zipfile.ZipFile(wheel).extractall(site)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([site, str(KIT / "pytest"), *sys.path[1:]]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "ALEATOR_DEVICE": options.device,
        }
        failed = False
        for title, arguments in parts.items():
            passed, section = run(title, arguments, environment)
            for file in (report, sys.stdout):
                print(section, end="", file=file, flush=True)
            failed |= not passed
            if failed and title == "Machine":
                break
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
