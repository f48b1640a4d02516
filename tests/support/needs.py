import os
import shutil

import pytest


def program(*names, get):
    """The path of an outside program. Without it the test is skipped, except in CI, where it fails."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH. To get it: {get}")
    return None


def network(what):
    if not os.environ.get("CI"):
        pytest.skip(f"This test downloads {what}. Set CI=true to run it.")
