"""The real outside programs: Mosquitto and PostgreSQL on free loopback ports, and Chromium."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what="the condition", seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


def chromium():
    """The headless shell is the same engine without the windows of a browser, at half the cost."""
    return shutil.which("chromium-headless-shell") or _program("chromium")


class Mosquitto:
    """A broker that can be stopped and started again on its port. It keeps nothing across a restart."""

    host = "127.0.0.1"

    def __init__(self, folder):
        self.program = _program("mosquitto", "/usr/sbin")
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://{self.host}:{self.port}"
        self.process = None

    def start(self, *settings):
        """`settings` are lines of mosquitto.conf for the listener, such as its certificate."""
        # Started by root, it would otherwise become a user who cannot read the test's files.
        lines = ["user root", f"listener {self.port} {self.host}", *(settings or ["allow_anonymous true"])]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        with (self.folder / "mosquitto.log").open("a") as log:
            self.process = subprocess.Popen([self.program, "-c", self.folder / "mosquitto.conf"], stderr=log)
        wait_until(lambda: listening(self.port) or self.process.poll() is not None, "Mosquitto")
        assert self.process.poll() is None, (self.folder / "mosquitto.log").read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def restart(self, *settings):
        self.stop()
        self.start(*settings)

    def password_settings(self, user, password):
        """The settings for `restart` that admit this one user."""
        path = self.folder / "passwords"
        subprocess.run([_program("mosquitto_passwd"), "-b", "-c", path, user, password], check=True)
        return ["allow_anonymous false", f"password_file {path}"]


class Postgres:
    password = "correct-horse"

    def __init__(self, folder):
        self.programs = Path(_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
        self.folder = folder
        self.port = free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.numbers, self.databases = itertools.count(), []
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "-U", "chirpfix", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self, fsync="off"):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={fsync}"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def url(self, name):
        return f"postgresql://chirpfix:{self.password}@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """The URL of an empty database, which lasts until the test ends."""
        self.databases.append(name := f"site{next(self.numbers)}")
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_databases(self):
        while self.databases:
            self._execute(f"DROP DATABASE {self.databases.pop()} WITH (FORCE)")


@pytest.fixture
def mosquitto(tmp_path_factory):
    broker = Mosquitto(tmp_path_factory.mktemp("mosquitto"))
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        server = Postgres(Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres(postgres_server):
    yield postgres_server
    postgres_server.drop_databases()  # much cheaper now than once they have reached the disk


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Runs a test on each kind of database: None for SQLite, then the URL of an empty PostgreSQL one."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
