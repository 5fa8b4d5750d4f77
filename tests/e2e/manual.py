"""Runs the manual's own commands against a test cluster."""

import os
import re
import sys
from pathlib import Path

from tests.bed.daemons import run
from tests.bed.tools import REPOSITORY, tool


class Manual:
    def __init__(self, plane, folder):
        """The commands run in `folder`, which is also their home."""
        (folder / "charts").symlink_to(REPOSITORY / "charts")
        programs = [str(Path(each).parent) for each in (sys.executable, tool("helm"), tool("kubectl"))]
        path = os.pathsep.join([*programs, os.defpath])
        self._folder = folder
        self._env = {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(plane.kubeconfig)}

    def follow(self, page, heading, **variables):
        """Run the shell block of a section, and return what it printed."""
        section = (REPOSITORY / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
        (block,) = re.findall(r"^```sh\n(.*?)^```", section, flags=re.DOTALL | re.MULTILINE)
        return self.shell(block, **variables)

    def shell(self, script, **variables):
        command = ["bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{script}"]
        return run(command, cwd=self._folder, env=self._env | variables, timeout=900).stdout
