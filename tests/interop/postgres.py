"""A PostgreSQL server of Debian's, in a scratch folder, on loopback, and a proxy that cuts connections to it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
from served import PATIENCE, eventually, free_port

[*_, PROGRAMS] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
# It refuses to run as root.
USER = "postgres" if os.geteuid() == 0 else None
PASSWORD = "s3cret-pa55word"
NUMBERS = count()


class Postgres:
    """Its superuser is `postgres`, who needs no password. Every other role needs one."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.process = None

    def run(self, name, *args):
        subprocess.run([PROGRAMS / name, *args], check=True, stdout=subprocess.DEVNULL, user=USER, cwd=self.folder)

    def start(self, *settings, data="data"):
        command = [PROGRAMS / "postgres", "-D", data, "-k", "", "-h", "127.0.0.1", "-p", str(self.port)]
        command += [f"--{setting}" for setting in settings]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, user=USER, cwd=self.folder, stdout=log, stderr=log)
        ready = [PROGRAMS / "pg_isready", "-q", "-d", self.url("postgres")]
        eventually("PostgreSQL starts", lambda: subprocess.run(ready, check=False).returncode == 0)

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(PATIENCE)

    def crash(self):
        """Every process ends at once, and the next start has to recover from the log."""
        self.stop(signal.SIGQUIT)

    @contextmanager
    def frozen(self):
        pids = [self.process.pid, *(pid for (pid,) in self.sql("postgres", "SELECT pid FROM pg_stat_activity"))]

        def tell(how):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, how)

        tell(signal.SIGSTOP)
        try:
            yield
        finally:
            tell(signal.SIGCONT)

    def url(self, database, role="postgres", port=None):
        password = "" if role == "postgres" else f":{PASSWORD}"
        return f"postgres://{role}{password}@127.0.0.1:{port or self.port}/{database}"

    def sql(self, database, statement, role="postgres"):
        with psycopg.connect(self.url(database, role), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test_{next(NUMBERS)}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name


@contextmanager
def postgres(*settings):
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        server = Postgres(Path(folder))
        server.run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "data")
        rules = ["all postgres 127.0.0.1/32 trust", "replication postgres 127.0.0.1/32 trust"]
        rules.append("all all 127.0.0.1/32 scram-sha-256")
        (server.folder / "data/pg_hba.conf").write_text("".join(f"host {rule}\n" for rule in rules))
        server.start(*settings)
        try:
            for role in ["metamcp_gateway", "metamcp_retention"]:
                server.sql("postgres", f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
            yield server
        finally:
            server.crash()
            print((server.folder / "log").read_text()[-3000:])


class Proxy:
    """Passes bytes on. `on_message` sees what a client sends, and may say to cut the connection `before` or `after` it."""

    def __init__(self, target):
        self.target = target
        self.on_message = lambda _: None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, client):
        with suppress(OSError), client, ExitStack() as stack:
            server = stack.enter_context(socket.create_connection(("127.0.0.1", self.target)))
            for end in [client, server]:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stack.callback(server.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=self.answer, args=[server, client], daemon=True).start()
            while message := client.recv(1 << 20):
                cut = self.on_message(message)
                if cut:
                    client.shutdown(socket.SHUT_RDWR)
                if cut != "before":
                    server.sendall(message)
                if cut:
                    return

    def answer(self, server, client):
        with suppress(OSError):
            while message := server.recv(1 << 20):
                client.sendall(message)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
