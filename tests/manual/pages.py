"""Parsing README.md and the pages under docs/."""

import re
import shlex
import subprocess
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def prose(text):
    return _FENCE.sub("", text)


def examples(text):
    """In order: ("python", source) for each Python block, and ("sh", words) for each command of ours."""
    for language, body in _FENCE.findall(text):
        if language == "python":
            yield language, textwrap.dedent(body)
        elif language in ("", "sh", "console"):
            for line in re.split(r"\n|&&", body):
                if re.match(r"(chirpfix|make|cd) ", line := line.strip().removeprefix("$ ")):
                    yield "sh", shlex.split(line, comments=True)


def make_command(words):
    """The last command that `make` would run, with the program's bare name."""
    plan = ["make", "--dry-run", "--no-print-directory", "--old-file=.venv/installed", *words[1:]]
    printed = subprocess.run(plan, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    program, *arguments = shlex.split(printed.replace("\\\n", " ").splitlines()[-1])
    return [Path(program).name, *arguments]


def anchors(page):
    """The link targets of the page's headings, spelled as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
