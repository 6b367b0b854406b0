"""The recipes of docs/guides/clusters.md, on a real scheduler and workers that listen on the loopback address."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.studies import read_solver_log, run_cli, start_cli_process, wait_until, write_scripted_study

from designfold import Integer, minimize, read_status

distributed = pytest.importorskip("distributed")
PAGE = (Path(__file__).parents[2] / "docs/guides/clusters.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'^```\w+ title="(\S+)"\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE))
CONFIG_VARIABLE = ("DASK_CONFIG", "dask.yaml")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The scheduler and two workers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*CONFIG_VARIABLE)
    Path("dask.yaml").write_text(FILES["dask.yaml"])
    subprocess.run(["sh", "-c", FILES["certificate.sh"]], check=True, capture_output=True)
    setting, scheduler, worker, _ = FILES["cluster.sh"].replace("$HOST", "127.0.0.1").splitlines()
    assert setting == "export " + "=".join(CONFIG_VARIABLE)
    processes = []
    try:
        # Without a nanny, which would start a killed worker again.
        for line in (scheduler, *[f"{worker} --no-nanny"] * 2):
            command = [sys.executable, "-m", *shlex.split(line)]
            processes.append(psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").stat().st_size)
        yield processes
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("openssl") and shutil.which("sh")), reason="needs openssl and a shell")
def test_cluster_survives_killed_worker_and_rejects_unknown_certificate(cluster):
    write_scripted_study('if calls() <= 2: wait_for("go")')
    with start_cli_process("optimize", "s.toml", "--cluster", "scheduler.json", "--budget", "6", "--json") as study:
        try:
            wait_until(lambda: len(read_solver_log("began")) == 2 or study.poll() is not None)
            listening_addresses = [
                c.laddr.ip for process in cluster for c in process.net_connections() if c.status == "LISTEN"
            ]
            cluster[1].kill()
            Path("go").touch()
            stdout, stderr = study.communicate(timeout=120)
        finally:
            study.kill()
    assert study.returncode == 0, stderr
    assert set(listening_addresses) == {"127.0.0.1"}
    assert json.loads(stdout)["crashed"] == 0
    assert len(read_solver_log("began")) == 6
    assert sorted(t.design["x"] for t in read_status("s-results").trials) == sorted(
        x for x, _ in read_solver_log("ended")
    )

    address = json.loads(Path("scheduler.json").read_text())["address"]
    with pytest.raises(OSError):
        distributed.Client(address, security=distributed.Security.temporary(), timeout=1)
    keys = {"tls_ca_file": "cert.pem", "tls_client_cert": "cert.pem", "tls_client_key": "key.pem"}
    with distributed.Client(address, security=distributed.Security(**keys)) as client:
        for executor in (client, client.get_executor()):
            result = minimize(lambda d: os.getpid() + d["n"], {"n": Integer(0, 2)}, executor=executor)
            assert (result.objective, result.evaluations) == (cluster[2].pid, 3)


def test_slurm_recipe_writes_job_with_tls(tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "recipe"}
    recipe = FILES["slurm.py"].replace("scheduler_options={", 'scheduler_options={"host": "127.0.0.1", ')
    assert recipe != FILES["slurm.py"]
    exec(recipe, namespace)
    with namespace["cluster"] as cluster:
        script = cluster.job_script()
        assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
    assert all(text in script for text in ("--cpus-per-task=16", "--nthreads 1", "--tls-ca-file", "--protocol tls"))


def test_cluster_missing_scheduler_file_is_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scripted_study()
    assert (
        "Start the scheduler first" in run_cli("optimize", "s.toml", "--cluster", "gone.json", expected_status=2).stderr
    )
