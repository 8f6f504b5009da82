import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.redact import Identity, redact
from envcheck.snapshot import Snapshot
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.host import Host
from envcheck.snapshot.software import Framework
from envcheck.text import quote
from tests.support.environments import Environment

ALICE = Identity(("/home/alice",), ("alice",), "node7.lab.example")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/alice/env:/home/alice", "~/env:~"),
        ("/home/alicent/env", "/home/<user>/env"),
        ("/scratch/alice/alice_env", "/scratch/${USER}/${USER}_env"),
        ("/data/malice", "/data/malice"),
        ("/envs/tf-gpu-2024/bin", "/envs/tf-gpu-2024/bin"),
        ("/envs/tf-gpu-20241201/bin", "/envs/tf-gpu-20241201/bin"),
        ("gpu-8932f937-d72c-4106-c12f-20bd9faed9f6,8932F937-D72C-4106-C12F-20BD9FAED9F6", "gpu-<0>,<0>"),
        ("/jobs/8932f937-d72c-4106-c12f-20bd9faed9f6/env", "/jobs/8932f937-d72c-4106-c12f-20bd9faed9f6/env"),
        ("/mnt/node7/lib on node7.lab.example", "/mnt/<host>/lib on <host>"),
        ("https://bob:hunter2@index.example/simple", "https://<credentials>@index.example/simple"),
        ("GPU-8932f937-d72c-4106-c12f-20bd9faed9f6,GPU-ab12,GPU-ab12", "GPU-<0>,GPU-<1>,GPU-<1>"),
        (r"C:\Users\bob\env", r"C:\Users\<user>\env"),
    ],
)
def test_rewrites(text, expected):
    assert redact(Snapshot(variables={"PYTHONPATH": text}), ALICE).variables["PYTHONPATH"] == expected


@pytest.mark.parametrize("name", ["nvidia", "torch", "linux", "ubuntu", "docker"])
def test_name_that_is_also_a_word_spoils_no_fact(name):
    host = Host("linux", name="<host>", container=Fact("docker"))
    snapshot = Snapshot(host=host, frameworks=[Framework("torch", "2.8.0")])
    assert redact(snapshot, Identity(("/",), (name,), name)) == snapshot


@pytest.mark.parametrize("arguments", [[], ["--json"]])
def test_planted_names_are_in_no_output(machine, tmp_path, arguments):
    home = tmp_path / "zelda-home"
    Environment(home / "env").add_torch(cuda=None)
    machine.set(HOME=home, USER="zelda", PYTHONPATH="/scratch/zelda/code", API_TOKEN="hunter2", COLUMNS=500)
    machine.play(COUNT=2).set(CUDA_VISIBLE_DEVICES="GPU-c0a1a2a3-a4a5")
    output = machine.run("--python", home / "env", "--output", "saved.json", *arguments).stdout
    for secret in ("zelda", "hunter2", "a1a2a3"):
        assert secret not in output + (tmp_path / "saved.json").read_text()
    assert "~/env/bin/python -m pip install" in output
    assert "zelda" in machine.run("--python", home / "env", "--no-redact", *arguments).stdout


def test_fix_still_works_after_redaction(machine, tmp_path):
    active = Environment(tmp_path / "home/my envs/zelda")
    result = machine.set(USER="zelda", VIRTUAL_ENV=active.prefix).run("--json")
    assert "zelda" not in result.stdout
    assert machine.paste(result.finding("python-env-mixed")["fix"]).check().raised == []


@given(st.lists(st.text(st.sampled_from("a ~/$'\"\\`*;&|(){}#!\n")), min_size=1, max_size=20))
def test_quoted_words_reach_a_command_unchanged(words):
    words = [word for word in words if not word.startswith("~/")] or ["x"]
    script = "printf '%s\\0' " + " ".join(map(quote, words))
    assert subprocess.check_output(["/bin/sh", "-c", script], text=True).split("\0")[:-1] == words
