"""A PostgreSQL server of Debian's, in a scratch folder, on a Unix socket alone."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from served import PATIENCE, running


@contextmanager
def postgres():
    """Gives the folder of its socket. Its superuser is `postgres`."""
    [*_, programs] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    # It refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        initdb = [programs / "initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        command = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-c", "log_min_messages=log"]
        with running(command, "ready to accept connections", **options) as server:
            yield folder
            server.send_signal(signal.SIGINT)
            server.wait(PATIENCE)
