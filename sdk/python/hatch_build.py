"""Generates the stubs from the repository's proto/ folder each time that the package is built."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateStubs(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source distribution has no proto/ above it, and holds the stubs already.
        if (root / "PKG-INFO").exists():
            return
        protos, source = root.parent.parent / "proto", root / "src"
        stubs = source / "threadle" / "v1"
        shutil.rmtree(stubs, ignore_errors=True)
        plugins = ("python", "grpc_python", "mypy", "mypy_grpc")
        outputs = [f"--{plugin}_out={source}" for plugin in plugins]
        files = sorted(protos.glob("threadle/v1/*.proto"))
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={protos}"]
        subprocess.run([*protoc, *outputs, *files], check=True)
        (stubs / "__init__.py").touch()
