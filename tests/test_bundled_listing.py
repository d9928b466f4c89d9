"""Every conversation pays for the list of tools."""

import json

from harness import wait_for

BUNDLED = {"calc", "fetch", "files", "git", "jira", "sqlite", "sysinfo", "time"}


def test_the_bundled_tools_are_listed_in_few_bytes(home):
    for name in BUNDLED:
        home.drop(name)
    client = home.serve()
    wait_for(lambda: {name.split("_")[0] for name in client.tools()} == BUNDLED, "eight plugins")
    tools = list(client.tools().values())
    assert len(tools) == 48 and all(tool["description"] for tool in tools)
    assert len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False).encode()) <= 25_000
