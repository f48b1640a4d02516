import gettext
import re
import shutil
import subprocess

from tests.support import needs
from tests.support.processes import ROOT, agentflow

CATALOGUE = "agentflow/pages/locale/es/LC_MESSAGES/django"


def test_every_message_has_its_spanish_and_the_compiled_file_is_current(tmp_path):
    needs.program("xgettext", get="apt install gettext, or brew install gettext")
    for folder in ("agentflow", "approvals", "templates", "static"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    made = agentflow("makemessages", "-l", "es", "--no-wrap", "--no-obsolete", cwd=tmp_path)
    assert made.returncode == 0, made.stderr
    source = (tmp_path / f"{CATALOGUE}.po").read_text()
    assert re.findall(r'fuzzy.*\n.*|msgid ".+"\nmsgstr ""\n\n', source + "\n") == []
    subprocess.run(
        ["msgfmt", "--check-format", "-o", tmp_path / "fresh.mo", tmp_path / f"{CATALOGUE}.po"], check=True
    )
    with (tmp_path / "fresh.mo").open("rb") as fresh, (ROOT / f"{CATALOGUE}.mo").open("rb") as shipped:
        fresh, shipped = (gettext.GNUTranslations(file)._catalog | {"": ""} for file in (fresh, shipped))
    assert fresh == shipped
