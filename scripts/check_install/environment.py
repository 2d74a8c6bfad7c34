"""A new virtual environment, and running things in it."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from scripts.servers.app import OFFLINE
from scripts.servers.base import LOOPBACK

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
_PATIENCE = 1800  # Seconds for one command, which may have to compile.
_CONFINED = OFFLINE | {
    # Without this Google's client would look for credentials on the network.
    "DATASTORE_EMULATOR_HOST": f"{LOOPBACK}:1",
    "SPARK_LOCAL_IP": LOOPBACK,
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "UV_PYTHON_DOWNLOADS": "never",
}


class CheckError(Exception):
    """The package is not as it should be."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise CheckError(f"{what}: expected {wanted!r}, but found {found!r}")


class Shell:
    """Runs commands in `folder`, out of reach of the clone's sources and of real services."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        dropped = "OPENLSH_", "PYTHON", "VIRTUAL_ENV", "SPARK_", "PYSPARK_"
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self.variables |= _CONFINED
        # uv may be beside this Python.
        self.variables["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"

    def run(self, *command: str | Path, code: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
        )
        if done.returncode != code:
            raise CheckError(
                f"{shlex.join(map(str, command))} ended with {done.returncode}, not {code}:\n"
                f"{done.stdout[-3000:]}{done.stderr[-3000:]}"
            )
        return done


class Environment(Shell):
    """It starts empty, or with pip alone. Its folder has the clone's examples."""

    def __init__(self, folder: Path, python: str, *, pip: bool = False) -> None:
        super().__init__(folder)
        (folder / "examples").symlink_to(ROOT / "examples")
        self.bin = folder / "venv" / "bin"
        self.run(python, "-m", "venv", *([] if pip else ["--without-pip"]), "venv")
        self.variables["PATH"] = f"{self.bin}{os.pathsep}{self.variables['PATH']}"

    def pip_install(self, *arguments: str | Path) -> None:
        self.run(self.bin / "python", "-m", "pip", "install", *arguments)

    def uv_install(self, *arguments: str | Path) -> None:
        self.run("uv", "pip", "install", "--python", self.bin / "python", *arguments)

    def openlsh(self, line: str) -> str:
        return self.run(self.bin / "openlsh", *shlex.split(line)).stdout

    def python(self, code: str) -> str:
        return self.run(self.bin / "python", "-c", code).stdout.strip()

    def packages(self) -> set[str]:
        listing = self.run("uv", "pip", "list", "--python", self.bin / "python", "--format=json")
        return {package["name"] for package in json.loads(listing.stdout)}
