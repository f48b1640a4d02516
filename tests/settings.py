"""agentflow's own settings, in a home that lasts for one test run."""

import atexit
import os
import shutil
import tempfile

for name in [
    name for name in os.environ if name.startswith("AGENTFLOW_") and name != "AGENTFLOW_POSTGRES_BIN"
]:
    del os.environ[name]
os.environ["AGENTFLOW_HOME"] = tempfile.mkdtemp(prefix="agentflow-tests-")
atexit.register(shutil.rmtree, os.environ["AGENTFLOW_HOME"], ignore_errors=True)

from agentflow.settings import *  # noqa: E402, F403

# Tests that want jobs start real processes, which have the real settings.
AGENTFLOW_WAKE_WORKERS = False
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
# pytest-django keeps mail in `mailoutbox`, unless a test asks for the `smtp` fixture.
EMAIL_HOST = "mail.invalid"
