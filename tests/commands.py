"""Running the `dbmine` command in tests."""

import io
import subprocess
import sys
import time

import psutil

from dbmine.cli.main import main

COMMAND = [sys.executable, "-m", "dbmine"]
SLOW_FIT = "FROM kmeans_fit((SELECT random() AS x, random() AS y FROM range(40000)), 500, restarts := 10000)"


def runner(tmp_path, monkeypatch, capsys):
    """A fixture that runs the command in a scratch folder. In this process, which spares a second of imports."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode())))
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as ended:
            code = ended.code
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    return run


def wait_until_busy(pid, once=lambda: True, seconds=0.7):
    """Until the process has worked for that long after `once` came true."""
    process, deadline = psutil.Process(pid), time.monotonic() + 60
    used = process.cpu_times().user
    while process.cpu_times().user < used + seconds or not once():
        assert time.monotonic() < deadline
        used = used if once() else process.cpu_times().user
        time.sleep(0.02)
