"""The fenced blocks of the README and the manual."""

import re
import subprocess
from typing import NamedTuple

from support import ROOT


class Snippet(NamedTuple):
    page: str
    language: str
    text: str

    @property
    def sets_up(self):
        return self.page == "install.md" or self.text.startswith("make")


SNIPPETS = [
    Snippet(page.name, *block)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
]


def shell(script, folder, env):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout
