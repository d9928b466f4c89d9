"""The jira plugin, on a mock of Jira Cloud's REST API, version 3."""

import json
import re
import shlex
import time

import pytest

from harness import ROOT, MockServer, Reply

AUTH = "Basic bWVAZXhhbXBsZS5jb206dG9rZW4="
API = "/rest/api/3"


def document(text):
    paragraph = {"type": "paragraph", "content": [{"type": "text", "text": text}]}
    return {"type": "doc", "version": 1, "content": [paragraph]}


def fields(number):
    return {
        "summary": f"Fault {number}",
        "status": {"name": "To Do", "id": "1"},
        "issuetype": {"name": "Bug"},
        "assignee": None,
        "updated": "2026-01-05T10:00:00.000+0000",
        "description": document("é" * 10_005),
        "labels": ["a", "b"],
        "customfield_1": 5.0,
        "customfield_2": {"value": "EU", "child": {"value": "France"}},
        "customfield_3": None,
        "issuelinks": [
            {
                "type": {"inward": "is blocked by", "outward": "blocks"},
                "inwardIssue": {
                    "key": "ABC-9",
                    "fields": {"summary": "Other", "status": {"name": "Done"}},
                },
            }
        ],
    }


def signed_in(request):
    return request.headers["Authorization"] == AUTH


def search(request):
    """Pages hold at most two issues whatever was asked, and only the fields asked for."""
    query = request.json()
    if query["jql"].lower().startswith("order by"):
        return Reply({"errorMessages": ["Unbounded JQL queries are not allowed here."]}, 400)
    total = 5 if signed_in(request) and "ABC" in query["jql"] else 0
    start = int(query.get("nextPageToken", "at 0")[3:])
    end = min(start + min(query["maxResults"], 2), total)
    issues = [
        {"key": f"ABC-{n}", "fields": {name: fields(n).get(name) for name in query["fields"]}}
        for n in range(start, end)
    ]
    more = {"nextPageToken": f"at {end}"} if end < total else {}
    return {"issues": issues, "isLast": not more, **more}


def parse(request):
    """Answers 200 for a faulty query too. A visitor sees no project."""
    assert request.query["validation"] == "strict"
    [jql] = request.json()["queries"]
    if "asignee" in jql or not signed_in(request):
        return {"queries": [{"query": jql, "errors": ["Field 'asignee' does not exist."]}]}
    warnings = {"warnings": ["Epic Link is deprecated."]} if "Epic Link" in jql else {}
    return {"queries": [{"query": jql, "structure": {}, **warnings}]}


def comments(request):
    assert request.query["orderBy"] == "-created"
    start, size = int(request.query["startAt"]), int(request.query["maxResults"])
    page = [{"body": document(f"note {n}")} for n in range(12, 0, -1)][start : start + size]
    return {"startAt": start, "maxResults": size, "total": 12, "comments": page}


@pytest.fixture(scope="module")
def site():
    with MockServer() as site:
        yield site


@pytest.fixture(autouse=True)
def routes(site):
    site.requests.clear()
    names = {"customfield_1": "Story points", "customfield_2": "Region", "labels": "Labels"}
    site.route(f"{API}/search/jql", search)
    site.route(f"{API}/jql/parse", parse)
    site.route(f"{API}/myself", lambda request: {} if signed_in(request) else Reply("", 401))
    site.route(f"{API}/issue/ABC-1", {"key": "ABC-1", "fields": fields(1), "names": names})
    site.route(f"{API}/issue/ABC-1/comment", comments)
    site.route("*", Reply({"errorMessages": ["Issue does not exist."], "errors": {}}, 404))


def serve(home, **settings):
    home.drop("jira")
    home.configure({"plugins": {"jira": settings}})
    client = home.serve()
    client.wait_for_tool("jira_search")
    return client


@pytest.fixture(scope="module")
def client(make_module_home, site):
    credential = {"origin": site.url, "header": "Authorization", "value": AUTH}
    settings = {"net": [site.url], "env": {"JIRA_URL": site.url}, "credentials": [credential]}
    return serve(make_module_home(), **settings)


def structured(client, tool, **arguments):
    result = client.call(f"jira_{tool}", arguments)
    assert not result.get("isError"), result
    return result["structuredContent"]


def test_search_pages_to_the_end(client, site):
    issues, token = [], {}
    while True:
        page = structured(client, "search", jql='project = "ABC"', **token)
        issues += page["issues"]
        if not page["next_page_token"]:
            break
        token = {"next_page_token": page["next_page_token"]}
    assert [issue["key"] for issue in issues] == [f"ABC-{n}" for n in range(5)]
    assert issues[1]["status"] == "To Do"
    assert issues[1]["url"] == f"{site.url}/browse/ABC-1"


def test_an_issue_has_named_fields_links_and_the_newest_comments(client, site):
    issue = structured(client, "get_issue", key=f"{site.url}/browse/abc-1?focus=1")
    assert issue["fields"] == {"Labels": "a, b", "Region": "EU > France", "Story points": "5.0"}
    assert issue["links"] == ["is blocked by ABC-9: Other (Done)"]
    assert issue["comments"][0]["body"] == "note 12"
    older = structured(client, "get_comments", key="ABC-1", start=issue["next_start"])
    assert [comment["body"] for comment in older["comments"]] == ["note 2", "note 1"]
    assert older["next_start"] is None


def test_a_long_description_says_how_to_get_the_rest(client):
    assert "description_start=10000" in structured(client, "get_issue", key="ABC-1")["description"]
    rest = structured(client, "get_issue", key="ABC-1", description_start=10_000)
    assert rest["description"] == "ééééé"


def test_long_comments_come_in_pages_of_32_kb(client, site):
    bodies = [str(number) * 14_000 for number in range(5)]

    def long_comments(request):
        rest = bodies[int(request.query["startAt"]) :]
        return {"total": len(bodies), "comments": [{"body": document(body)} for body in rest]}

    site.route(f"{API}/issue/ABC-1/comment", long_comments)
    pages = [structured(client, "get_issue", key="ABC-1")]
    while (start := pages[-1]["next_start"]) is not None:
        pages.append(structured(client, "get_comments", key="ABC-1", start=start))
    assert [comment["body"] for page in pages for comment in page["comments"]] == bodies
    assert all(len(json.dumps(page, ensure_ascii=False).encode()) < 33_000 for page in pages)


def size(page):
    return len(json.dumps(page, ensure_ascii=False, separators=(",", ":")).encode())


def test_a_mistyped_field_is_an_error(client, site):
    assert "Field 'asignee' does not exist." in client.error("jira_search", jql="asignee = me")
    assert "warnings" not in structured(client, "search", jql="project = ABC")
    found = structured(client, "search", jql='"Epic Link" = ABC-1')
    assert found["issues"] and found["warnings"] == ["Epic Link is deprecated."]


def test_a_token_that_may_not_parse_still_searches(client, site):
    refusal = {"code": 401, "message": "Unauthorized; scope does not match"}
    site.route(f"{API}/jql/parse", Reply(refusal, 401))
    found = structured(client, "search", jql="project = ABC")
    assert found["issues"] and "validate:jql:jira" in found["warnings"][0]


def test_a_restricted_comment_says_who_sees_it(client, site):
    marks = [
        {"jsdPublic": True},
        {"visibility": {"type": "role", "value": "Administrators", "identifier": "Administrators"}},
        {"visibility": {"type": "group", "identifier": "276f"}, "jsdPublic": False},
        {"jsdPublic": False},
    ]
    page = [{"body": document("note"), **mark} for mark in marks]
    site.route(f"{API}/issue/ABC-1/comment", {"total": 4, "comments": page})
    internal = "internal, hidden from customers"
    for tool in ("get_issue", "get_comments"):
        found = [
            one.get("restricted_to") for one in structured(client, tool, key="ABC-1")["comments"]
        ]
        assert found == [None, "role Administrators", f"group 276f; {internal}", internal]


def test_fields_that_are_left_out_are_named_and_can_be_read(client, site):
    odd = {"timetracking": {"timeSpent": "3h"}, "customfield_4": {"ongoingCycle": {"paused": True}}}
    odd |= {"workratio": 50, "versions": [], "security": {"name": "Staff"}}
    names = {"timetracking": "Time tracking", "customfield_4": "SLA"}
    site.route(f"{API}/issue/ABC-1", {"key": "ABC-1", "fields": fields(1) | odd, "names": names})
    issue = structured(client, "get_issue", key="ABC-1")
    assert issue["fields_left_out"] == ["Time tracking", "workratio", "SLA"]
    assert issue["fields"]["security"] == "Staff"
    for field, id in [("SLA", "customfield_4"), ("timetracking", "timetracking")]:
        value = structured(client, "get_issue", key="ABC-1", field=field)["value"]
        assert json.loads(value) == odd[id]
    assert "Time tracking" in client.error("jira_get_issue", key="ABC-1", field="Time")


def test_a_crowded_issue_fits_a_page_and_loses_nothing(client, site):
    custom = {f"customfield_{number}": '"' * 3000 for number in range(300)}
    tasks = [{"key": f"ABC-{n}", "fields": fields(n)} for n in range(200)]
    crowded = custom | {"description": document('"' * 30_000), "subtasks": tasks, "labels": ["a"]}
    site.route(f"{API}/issue/ABC-1", {"key": "ABC-1", "fields": crowded})
    issue = structured(client, "get_issue", key="ABC-1")
    assert size(issue) < 33_000 and issue["fields"]["labels"] == "a"
    assert "field=links" in issue["links"][-1] and "field=fields" in issue["fields_left_out"][-1]

    def whole(field):
        return structured(client, "get_issue", key="ABC-1", field=field)["value"]

    assert len(whole("links").splitlines()) == 200
    assert set(whole("fields").splitlines()) == {*custom, "labels"}
    assert whole("customfield_0") == '"' * 3000


def test_a_comment_longer_than_a_page_comes_in_parts(client, site):
    body = "語" * 32_767
    site.route(f"{API}/issue/ABC-1/comment", {"total": 1, "comments": [{"body": document(body)}]})
    read = ""
    while len(read) < len(body):
        page = structured(client, "get_comments", key="ABC-1", body_start=len(read))
        part, _, advice = page["comments"][0]["body"].partition("\n")
        read += part
        assert part and size(page) < 33_000
        assert f"body_start={len(read)} " in advice or read == body


def test_long_summaries_come_in_shorter_pages(client, site):
    def long_summaries(request):
        query = request.json()
        start = int(query.get("nextPageToken", 0))
        end = min(start + query["maxResults"], 100)
        issues = [{"key": str(n), "fields": {"summary": "語" * 255}} for n in range(start, end)]
        return {"issues": issues, "isLast": end == 100, "nextPageToken": str(end)}

    site.route(f"{API}/search/jql", long_summaries)
    keys, token = [], ""
    while token is not None:
        page = structured(client, "search", jql="text ~ a", max_results=100, next_page_token=token)
        assert size(page) < 33_000
        keys += [int(issue["key"]) for issue in page["issues"]]
        token = page["next_page_token"]
    assert keys == list(range(100))


def test_an_address_without_a_scheme_may_hold_another(home, site):
    address = site.url.removeprefix("http://")
    client = serve(home, env={"JIRA_URL": f"{address}/login?continue={site.url}/"})
    assert f"--net https://{address}" in client.error("jira_search", jql="project = ABC")


def test_a_retry_waits_as_long_as_it_is_told(client, site):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return search(request) if times[1:] else Reply("", 429, {"Retry-After": "1"})

    site.route(f"{API}/search/jql", limited)
    assert structured(client, "search", jql="project = ABC")["issues"]
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(("seconds", "requests"), [(600, 1), (0, 5)])
def test_a_lasting_limit_is_reported(client, site, seconds, requests):
    site.route(f"{API}/search/jql", Reply("", 429, {"Retry-After": str(seconds)}))
    assert f"try again in {seconds} s" in client.error("jira_search", jql="project = ABC")
    assert len(site.requests) == 1 + requests


def test_errors_are_in_the_words_of_jira(client):
    assert "Unbounded JQL" in client.error("jira_search", jql="ORDER BY key")
    assert "404: Issue does not exist." in client.error("jira_get_issue", key="ABC-2")


def test_a_key_cannot_change_the_path(client, site):
    assert "not an issue key" in client.error("jira_get_issue", key="../myself")
    assert not site.requests


def test_no_login_does_not_pass_for_no_issues(client, home, site):
    assert structured(client, "search", jql="project = NONE")["issues"] == []
    visitor = serve(home, net=[site.url], env={"JIRA_URL": site.url})
    assert f"secret set jira --origin {site.url} --basic" in visitor.error(
        "jira_search", jql="project = ABC"
    )


def test_missing_grants_are_named(make_home, site):
    assert "--env JIRA_URL=" in serve(make_home()).error("jira_search", jql="project = ABC")
    offline = serve(make_home(), env={"JIRA_URL": site.url})
    assert f"--net {site.url}" in offline.error("jira_search", jql="project = ABC")


def test_the_manual_s_recipe_needs_no_variable_of_the_shell(home, site):
    home.drop("jira")
    assert "hint: toolcrib secret set jira --origin ORIGIN --basic" in home.run("list").stdout
    recipe = re.findall(
        r"^toolcrib .*", (ROOT / "docs/reference/bundled/jira.md").read_text(), re.M
    )
    for command in recipe:
        words = shlex.split(command.replace("https://acme.atlassian.net", site.url), comments=True)
        home.run(*words[1:], input="me@example.com:token")
    assert "unmet needs" not in home.run("list").stdout
    assert structured(home.serve(), "search", jql='project = "ABC"')["issues"]
