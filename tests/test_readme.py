"""The README's sessions run as they are shown."""

import os
import re

import pytest

from harness import ROOT, TARGET, guest, run

SESSIONS = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(2))
def test_a_session_gives_the_output_that_is_shown(home, number):
    assert len(SESSIONS) == 2
    checkout = home.user / "checkout"
    (checkout / "target" / "plugins").mkdir(parents=True)
    (checkout / "target" / "plugins" / "files.wasm").symlink_to(guest("files"))
    env = {
        **home.env,
        "TOOLCRIB_HOME": None,
        "PATH": f"{home.binary.parent}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_DIR": TARGET / "scaffolds",
    }
    for step in re.split(r"^\$ ", SESSIONS[number], flags=re.MULTILINE)[1:]:
        command, shown = step.split("\n", 1)
        done = run(
            "sh", "-c", f"exec 2>&1; {command}", env=env, cwd=checkout, check=False, timeout=900
        )
        pattern = re.escape(shown.replace("/home/you", str(home.user))).replace("…", ".*")
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {command}\n{done.stdout}"
        assert (done.returncode != 0) == shown.startswith("error:"), done.stdout
