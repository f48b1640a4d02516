import re

from tests.support.processes import ROOT


def blocks(page, heading, language="python"):
    """The code under one heading of a page in docs/."""
    section = (ROOT / "docs" / f"{page}.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.S)
