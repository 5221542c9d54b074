"""A real Dask scheduler and two workers on loopback, each with a home of its own, started as docs/scale.md says."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs/scale.md"


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@dataclass
class Fleet:
    address: str
    workers: dict
    """Each process, by its home."""
    env: dict
    """What lets a command in."""
    scheduler: subprocess.Popen


def certificates(folder):
    """Runs the manual's own commands. Gives the variables that they export."""
    folder.mkdir()
    authority, _, client = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.S)[:3]
    exports = "\n".join(line for line in client.splitlines() if line.startswith("export "))
    script = f"{authority}\n{exports}\nenv"
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split("=", 1) for line in done.stdout.decode().splitlines() if line.startswith("DASK_"))


@contextmanager
def fleet(folder, homes):
    from distributed import Client, Security

    env = certificates(keys := folder / "keys")
    commands = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.S)[1].splitlines()
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(program, more, home="", address=""):
            [command] = [it[it.index("dask ") :] for it in commands if f"dask {program}" in it]
            command = command.replace("tls://SCHEDULER:8786", address)
            script = f"{commands[0]}\nexec {sys.executable} -m {command} --host 127.0.0.1 {more}"
            # A worker has no key of any provider's.
            own = {
                name: it for name, it in os.environ.items() if not re.search("ANTHROPIC|OPENAI|CLAUDE|^G.*TOKEN", name)
            }
            own |= {"MINE_PRS_HOME": str(home), "DASK_TEMPORARY_DIRECTORY": str(folder)}
            log = stack.enter_context((folder / "log").open("a"))
            process = stack.enter_context(subprocess.Popen(["sh", "-c", script], env=own, cwd=keys, stderr=log))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", f"--port 0 --scheduler-file {file}")
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = {home: start("worker", "--nthreads 2 --no-nanny", home, address) for home in homes}
        ca, cert, key = (str(keys / name) for name in ("ca.pem", "me.pem", "me.key"))
        security = Security(tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
        with Client(address, security=security, timeout=300) as client:
            client.wait_for_workers(len(homes), timeout=300)
        yield Fleet(address, workers, env, scheduler)
