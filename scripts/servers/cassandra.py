"""One Apache Cassandra node, run from the jars that Maven finds for ``cassandra-all``."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from scripts.servers.base import DOWNLOADS, LOOPBACK, Server, ServerError, free_port

SUPERUSER = "cassandra"  # Also its password: every new cluster has this role.
_FILES = Path(__file__).with_name("cassandra_files")
_PATIENCE = 180  # Seconds to start or to stop.

# The parts of the JDK that Cassandra reaches into.
_EXPORTS = {
    "java.base": "java.lang.ref jdk.internal.misc",
    "java.management": "com.sun.jmx.remote.security",
    "java.management.rmi": "com.sun.jmx.remote.internal.rmi",
    "java.rmi": "sun.rmi.registry sun.rmi.server",
    "java.sql": "java.sql",
    "jdk.unsupported": "sun.misc",
}
_OPENS = {
    "java.base": "java.io java.lang java.lang.module java.lang.reflect java.math java.nio java.util"
    " java.util.concurrent java.util.concurrent.atomic jdk.internal.loader jdk.internal.math"
    " jdk.internal.module jdk.internal.ref jdk.internal.reflect jdk.internal.util.jar sun.nio.ch",
    "jdk.management": "com.sun.management.internal",
}


class CassandraServer(Server):
    """Its data outlives :meth:`stop` and :meth:`kill`, and :meth:`start` takes it up again.

    Args:
        passwords: Demand a password and check permissions. :meth:`url` is then the superuser's.
        tls: Also accept TLS on the same port, from clients with a certificate. The node's is for
            the name ``localhost`` only. `folder` gets ca.pem, client.pem and client.key.
        commitlog_sync: With ``batch``, a write is on disk before it is acknowledged.
        settings: More for ``cassandra.yaml``.
        optimize: Set Java up for lasting speed, as a benchmark should, not for a quick start.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        passwords: bool = False,
        tls: bool = False,
        commitlog_sync: Literal["periodic", "group", "batch"] = "periodic",
        settings: dict[str, Any] | None = None,
        optimize: bool = False,
    ) -> None:
        super().__init__(folder.resolve(), port)
        self.passwords, self.tls, self.commitlog_sync = passwords, tls, commitlog_sync
        self.settings, self.optimize = settings or {}, optimize
        self.log = self.folder / "cassandra.log"
        self._storage_port = free_port()
        self._process: subprocess.Popen[bytes] | None = None

    @staticmethod
    def missing() -> str | None:
        present = {
            "openjdk-17-jre-headless": _java_home(),
            "maven": _jar_folder().is_dir() or shutil.which("mvn"),
            "openssl": shutil.which("openssl"),
        }
        if lacking := " ".join(package for package, found in present.items() if not found):
            return (
                "Cassandra needs Java 17 (JAVA_HOME may point to it), Maven and OpenSSL. "
                f"On Debian 12, run: apt-get install {lacking}"
            )
        if not find_spec("cassandra"):
            return 'Cassandra needs its Python driver. Run: pip install ".[cassandra]"'
        return None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def url(self, name: str) -> str:
        login = f"{SUPERUSER}:{SUPERUSER}@" if self.passwords else ""
        return f"cassandra://{login}{LOOPBACK}:{self.port}/{name}"

    @contextmanager
    def session(self) -> Iterator[Any]:
        """The official driver's, with every right."""
        from cassandra.auth import PlainTextAuthProvider
        from cassandra.cluster import Cluster

        login = PlainTextAuthProvider(SUPERUSER, SUPERUSER) if self.passwords else None
        with Cluster(
            [LOOPBACK],
            self.port,
            auth_provider=login,
            protocol_version=4,
            schema_metadata_enabled=False,
            monitor_reporting_enabled=False,
        ) as cluster:
            yield cluster.connect()

    def start(self) -> None:
        if self._process and self._process.poll() is None:
            return
        java_home = _java_home()
        if java_home is None or self.missing():
            raise ServerError(self.missing())
        if self._listens():
            raise ServerError(f"The port {self.port} is in use. Choose another.")
        (self.folder / "triggers").mkdir(parents=True, exist_ok=True)
        if self.tls and not (self.folder / "client.pem").exists():
            _make_certificates(self.folder)
        # JSON is YAML too.
        (self.folder / "cassandra.yaml").write_text(json.dumps(self._configuration(), indent=2))
        command = [str(java_home / "bin" / "java"), *self._arguments(_jars(java_home))]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _PATIENCE
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                end = self.log.read_text(errors="replace")[-4000:]
                raise ServerError(f"Cassandra did not start. Its log ends:\n{end}")
            time.sleep(0.1)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_PATIENCE)
        self.kill()

    def __exit__(self, *exception: object) -> None:
        self.kill()  # Its data is done with, so there is nothing to wait for.

    def kill(self) -> None:
        """End it as a crash would, with no chance to write anything."""
        if process := self._process:
            process.kill()
            process.wait()
            self._process = None

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def _answers(self) -> bool:
        from cassandra.cluster import NoHostAvailable

        if self._listens():
            # The superuser may be made a moment after the port opens.
            with suppress(NoHostAvailable), self.session():
                return True
        return False

    def _configuration(self) -> dict[str, Any]:
        seeds = [{"seeds": f"{LOOPBACK}:{self._storage_port}"}]
        configuration: dict[str, Any] = {
            "cluster_name": "openlsh",
            "num_tokens": 1,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": seeds,
                }
            ],
            "listen_address": LOOPBACK,
            "rpc_address": LOOPBACK,
            "storage_port": self._storage_port,
            "native_transport_port": self.port,
            "start_native_transport": True,
            "auto_snapshot": False,
            "commitlog_sync": self.commitlog_sync,
            # As in the cassandra.yaml of a release. Without it, it would be 64 KiB.
            "column_index_size": "4KiB",
            # The default is a library that Maven does not bring.
            "crypto_provider": {"class_name": "org.apache.cassandra.security.JREProvider"},
        }
        if self.commitlog_sync == "periodic":
            configuration["commitlog_sync_period"] = "10000ms"
        if self.commitlog_sync == "group":
            configuration["commitlog_sync_group_window"] = "5ms"
        if self.passwords:
            configuration["authenticator"] = "PasswordAuthenticator"
            configuration["authorizer"] = "CassandraAuthorizer"
        if self.tls:
            configuration["client_encryption_options"] = {
                "enabled": True,
                "optional": True,
                "require_client_auth": True,
                "ssl_context_factory": {
                    "class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"
                },
                "keystore": str(self.folder / "node.both"),
                "truststore": str(self.folder / "ca.pem"),
            }
        return configuration | self.settings

    def _arguments(self, jars: Path) -> list[str]:
        # With no cassandra.jmx.*.port among these, JMX listens nowhere.
        properties = {
            "cassandra-foreground": "yes",
            "cassandra.config": (self.folder / "cassandra.yaml").as_uri(),
            "cassandra.storagedir": self.folder / "data",
            "cassandra.triggers_dir": self.folder / "triggers",
            "logback.configurationFile": _FILES / "logback.xml",
            "java.net.preferIPv4Stack": "true",
            "jdk.attach.allowAttachSelf": "true",
            "io.netty.tryReflectionSetAccessible": "true",
            # A lone node has nobody to wait for.
            "cassandra.skip_wait_for_gossip_to_settle": 0,
            "cassandra.ring_delay_ms": 0,
            "cassandra.superuser_setup_delay_ms": 0,
            "cassandra.shutdown_announce_in_ms": 0,
            "cassandra.auth_bcrypt_gensalt_log2_rounds": 4,
        }
        return [
            *("-Xms256m", "-Xmx2g", "-XX:+UseParallelGC", "-XX:+ExitOnOutOfMemoryError"),
            "-Xms2g" if self.optimize else "-XX:TieredStopAtLevel=1",
            *(
                f"--add-{kind}={module}/{package}=ALL-UNNAMED"
                for kind, modules in (("exports", _EXPORTS), ("opens", _OPENS))
                for module, packages in modules.items()
                for package in packages.split()
            ),
            *(f"-D{name}={value}" for name, value in properties.items()),
            f"-javaagent:{next(jars.glob('jamm-*.jar'))}",
            *("-cp", str(jars / "*"), "org.apache.cassandra.service.CassandraDaemon"),
        ]


def _java_home() -> Path | None:
    """Of Java 17. The default Java may be too new for Cassandra 5."""
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if java := shutil.which("java"):
        homes.append(Path(java).resolve().parent.parent)
    homes += sorted(Path("/usr/lib/jvm").glob("*"))
    homes += sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"))
    for candidate in homes:
        with suppress(OSError):
            is_17 = re.search(r'JAVA_VERSION="17\b', (candidate / "release").read_text())
            if is_17 and (candidate / "bin" / "java").exists():
                return candidate
    return None


def _jar_folder() -> Path:
    digest = hashlib.sha256((_FILES / "pom.xml").read_bytes()).hexdigest()
    return DOWNLOADS / f"cassandra-{digest[:8]}"


def _jars(java_home: Path) -> Path:
    """The folder appears whole or not at all, even if two processes fetch at once."""
    folder = _jar_folder()
    if not folder.is_dir():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
            shutil.copy(_FILES / "pom.xml", scratch)
            goal = "dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=jars"
            _run(f"mvn --batch-mode --quiet {goal}", Path(scratch), JAVA_HOME=str(java_home))
            try:
                Path(scratch, "jars").rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
    return folder


def _make_certificates(folder: Path) -> None:
    """An authority, and from it one certificate for the node and one for a client."""
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:false"
    for name, options in {
        "ca": "-addext keyUsage=critical,keyCertSign",
        "node": f"{signed} -addext subjectAltName=DNS:localhost",
        "client": signed,
    }.items():
        new = "openssl req -x509 -newkey rsa:2048 -noenc -days 365"
        _run(f"{new} -subj /CN=test-{name} -keyout {name}.key -out {name}.pem {options}", folder)
    both = (folder / "node.key").read_text() + (folder / "node.pem").read_text()
    (folder / "node.both").write_text(both)


def _run(command: str, folder: Path, **variables: str) -> None:
    done = subprocess.run(
        command.split(), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise ServerError(f"This failed: {command}\n{(done.stdout + done.stderr)[-4000:]}")
