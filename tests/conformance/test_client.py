"""The client scenarios of the official conformance suite, against driver.py."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from harness import LEGACY, MODERN, TOOLS, run, tool

REQUIREMENTS = TOOLS / "node_modules" / "@modelcontextprotocol" / "conformance" / "requirements"
DRIVER = Path(__file__).with_name("driver.py")

OLDER = ["auth/2025-03-26-oauth-metadata-backcompat", "auth/2025-03-26-oauth-endpoint-fallback"]

# No version requires these.
LEFT_OUT = {
    # Extensions of authorization that toolcrib does not offer.
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/dpop",
    "auth/dpop-nonce",
    "auth/enterprise-managed-authorization",
    "auth/wif-jwt-bearer",
    # The extension for skills, which toolcrib does not load.
    "sep-2640-client-no-prefetch",
    "sep-2640-client-verify-digest",
    "sep-2640-client-verify-frontmatter",
    "sep-2640-client-verify-size",
    # toolcrib lists every schema in a form that clients accept, with no `$schema` or `$defs`.
    "json-schema-2020-12-preservation",
}


def required(version):
    return yaml.safe_load((REQUIREMENTS / f"{version}.yaml").read_text())["client"]


def suite(*arguments):
    return run(tool("node"), tool("conformance"), *arguments, check=False, timeout=600)


def check(folder, scenarios, *selection):
    """Warnings count too."""
    driver = shlex.join([sys.executable, str(DRIVER), ",".join(scenarios)])
    done = suite("client", "--command", driver, *selection, "--timeout", "300000", "-o", folder)
    print(done.stdout[-8000:], done.stderr[-8000:])
    for scenario in scenarios:
        [file] = folder.glob(f"{scenario}-2???-??-??T*/checks.json")
        checks = json.loads(file.read_text())
        faults = [one for one in checks if one["status"] in ("FAILURE", "WARNING")]
        assert faults == [], (scenario, file.with_name("stderr.txt").read_text())
        assert any(one["status"] == "SUCCESS" for one in checks), scenario
    assert done.returncode == 0


@pytest.mark.parametrize(("version", "count"), [(LEGACY, 18), (MODERN, 32)])
def test_every_required_scenario_passes(tmp_path, version, count):
    assert len(required(version)) == count
    check(tmp_path, required(version), "--requirements", version)


@pytest.mark.parametrize("scenario", OLDER)
def test_a_server_of_2025_03_26_can_be_logged_in_to(tmp_path, scenario):
    check(tmp_path, [scenario], "--scenario", scenario)


def test_no_other_scenario_is_left_out():
    listed = set(re.findall(r"- (\S+)", suite("list", "--client").stdout))
    assert listed - {*required(LEGACY), *required(MODERN), *OLDER} == LEFT_OUT
