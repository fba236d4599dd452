import json
import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from benchmarks.replicas import TOKEN
from tests.learning.conftest import Script, chat
from tests.parts import program
from tests.servers import scripted_server
from tests.support import REPOSITORY, run_cli


def ok(answer, status=200):
    assert answer.status_code == status, answer.text
    return answer.json()


def refused(answer):
    assert answer.json()["error"].keys() == {"code", "message"}
    return answer.status_code, answer.json()["error"]["code"]


def as_user(name):
    printed = run_cli("api", "token", "--user", name, env={"MEMWEAVE_API_TOKEN": TOKEN}).stdout
    return {"Authorization": f"Bearer {printed.strip()}"}


def test_a_users_memory_from_first_write_to_erasure(folder, api):
    an, path = {"user": "Ấn/b 100%"}, "/v1/users/%E1%BA%A4n%2Fb%20100%25"
    old = ok(api.post("/v1/memories", json={"text": "Lives in Huế.", "metadata": {"n": 2}, **an}), 201)
    new = ok(api.post("/v1/memories", params=an, json={"text": "Lives in Vinh.", "at": "2030-01-01"}), 201)
    first = ok(api.get("/v1/memories", params={"limit": 1, **an}))
    second = ok(api.get("/v1/memories", params={"after": first["next"], **an}))
    assert [m["id"] for m in first["memories"] + second["memories"]] == [old["id"], new["id"]] and not second[
        "next"
    ]
    assert len(ok(api.get("/v1/memories", params={"metadata": '{"n": {"gte": 2}}', **an}))["memories"]) == 1
    assert ok(api.patch(f"/v1/memories/{new['id']}", json={"pinned": True, **an}))["rev"] == 2
    assert ok(api.post("/v1/search", json={"query": "Huế", **an}))["results"][0]["id"] == old["id"]
    ok(api.post("/v1/conflicts/resolve", json={"old": old["id"], "new": new["id"], "replace": True, **an}))
    assert ok(api.get("/v1/conflicts", params=an)) == {"conflicts": []}
    assert ok(api.patch(f"{path}/preferences", json={"currency": "VND", "n": 1})) == {
        "currency": "VND",
        "n": 1,
    }
    assert (
        ok(api.delete(f"{path}/preferences/n")) == ok(api.get(f"{path}/preferences")) == {"currency": "VND"}
    )
    block = ok(api.post("/v1/context", json=an))["context"]
    assert "Vinh" in block and "VND" in block and "Huế" not in block
    assert (
        ok(api.delete(f"/v1/memories/{new['id']}", params={"reason": "Wrong.", **an}))["reason"] == "Wrong."
    )
    assert ok(api.get(f"/v1/memories/{new['id']}", params=an))["status"] == "forgotten"
    assert "Lives in Huế." in [json.loads(line)["text"] for line in api.get(f"{path}/export").iter_lines()]
    ok(api.delete(path))
    assert api.get(f"{path}/export").text == "" and "Vinh" not in str(folder.snapshot())
    log = api.replica.log.read_text() + api.get("/metrics").text
    assert "POST /v1/memories 201" in log and 'route="/v1/users/{user}",status="200"} 1.0' in log
    assert not any(word in log for word in ("Vinh", "Huế", "Ấn", "%E1", old["id"]))


def test_a_users_token_reaches_nothing_else(api):
    an = as_user("an")
    secret = ok(api.post("/v1/memories", json={"text": "Bo's kiln.", "user": "bo"}), 201)["id"]
    shared = ok(api.post("/v1/memories", json={"text": "Our kiln.", "shared": True}), 201)["id"]
    assert (
        ok(api.post("/v1/memories", json={"text": "My kiln.", "shared": True}, headers=an), 201)["user"]
        == "an"
    )
    found = ok(api.post("/v1/search", json={"query": "kiln"}, headers=an))["results"]
    assert {hit["user"] for hit in found} == {None, "an"}
    for method, path, body in (
        ("POST", "/v1/search", {"query": "kiln", "user": "bo"}),
        ("POST", "/v1/search?user=bo", {"query": "kiln", "user": "an"}),
        ("POST", "/v1/context", {"all_scopes": True}),
        ("GET", "/v1/memories?all_scopes=true", None),
        ("PATCH", f"/v1/memories/{shared}", {"text": "Mine."}),
        ("POST", f"/v1/memories/{shared}/purge", None),
        ("GET", "/v1/users/bo/export", None),
        ("DELETE", "/v1/users/bo", None),
        ("GET", "/metrics", None),
    ):
        assert refused(api.request(method, path, json=body, headers=an)) == (403, "forbidden"), path
    assert refused(api.get(f"/v1/memories/{secret}", headers=an)) == (404, "not_found")
    forged = as_user("bo")["Authorization"].partition(".")[0] + "." + an["Authorization"].partition(".")[2]
    for header in ("", "Bearer", "Bearer .", TOKEN, forged):
        for path in ("/v1/memories", "/openapi.json", "/metrics"):
            assert refused(api.get(path, headers={"Authorization": header})) == (401, "unauthorized")
    assert ok(api.get("/health", headers={"Authorization": ""})) == {"status": "ok"}
    for answer in (
        api.post("/v1/memories", json={"text": "Whose?"}),
        api.post("/v1/memories", json={"text": "x", "user": "an", "cite": ["memweave.toml"]}),
        api.post("/v1/search", json={"query": "x", "also": ["/"]}),
        api.get("/v1/memories?usr=an"),
        api.delete("/v1/users/%20"),
        api.post("/v1/search", content=b"{", headers={"Content-Type": "application/json"}),
    ):
        assert refused(answer) == (422, "invalid")


def test_a_body_that_is_not_read_says_why(api):
    for kind, body, cause in (
        ("application/x-www-form-urlencoded", '{"query": "tea"}', "Content-Type: application/json"),
        ("application/json", '{"query": "tea",\n"user" "an"}', "not valid JSON.* line 2 column 8"),
    ):
        answer = api.post("/v1/search", content=body, headers={"Content-Type": kind})
        assert re.search(cause, ok(answer, 422)["error"]["message"])


def test_a_retry_stores_nothing_twice(api):
    def post(path, key, **body):
        return api.post(path, json={"user": "an", **body}, headers={"Idempotency-Key": key})

    stored = ok(post("/v1/memories", "k", text="Likes tea."), 201)
    assert refused(post("/v1/memories", "k", text="Likes coffee.")) == (409, "conflict")
    ok(api.delete(f"/v1/memories/{stored['id']}?user=an"))
    assert ok(post("/v1/memories", "k", text="Likes tea."))["status"] == "forgotten"
    assert ok(post("/v1/memories", "k", text="Likes tea.", user="bo"), 201)["id"] != stored["id"]
    for key, said in (("1", "Yes."), ("2", "No."), ("1", "Yes."), ("3", "Yes.")):
        ok(post("/v1/learn", key, messages=chat(said)[:1], conversation="c"))
    assert [m["text"] for m in ok(api.get("/v1/memories?user=an"))["memories"]] == [
        "User: Yes.",
        "User: No.",
        "User: Yes.",
    ]


def test_limits_and_a_clean_stop(folder, serve):
    asked, answering, script = threading.Event(), threading.Event(), Script()

    def slowly(request):
        asked.set()
        answering.wait(60)
        return script(request)

    with scripted_server(slowly) as model, ThreadPoolExecutor() as threads:
        api = serve(
            "--max-in-flight", "1", MEMWEAVE_LLM_MODEL="scripted", MEMWEAVE_LLM_API_BASE=model.address
        )
        for body in (b" " * (5 << 20), iter([b" " * (1 << 20)] * 5)):
            assert refused(api.post("/v1/search", content=body)) == (413, "too_large")
        learning = threads.submit(api.post, "/v1/learn", json={"messages": chat("I like tea."), "user": "an"})
        asked.wait(60)
        assert refused(busy := api.get("/v1/memories")) == (429, "busy") and busy.headers["Retry-After"]
        assert ok(api.get("/ready")) and "memweave_requests_in_flight 1.0" in api.get("/metrics").text
        api.replica.process.terminate()
        answering.set()
        assert ok(learning.result())["operations"][0]["text"] == "I like tea."
    assert api.replica.process.wait(60) == 0 and "I like tea." in folder.read("memory/users/an.md")


def test_it_does_not_start_without_a_token(mem):
    assert "set MEMWEAVE_API_TOKEN" in mem("api", status=1).output


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_breach(api, tmp_path):
    # A schema cannot say that "x" is no duration, and a forgotten memory is meant to stay readable.
    checks = ("--checks", "all", "--exclude-checks", "positive_data_acceptance,use_after_free")
    options = ("--max-examples", "15", "--seed", "1", "--header", f"Authorization: Bearer {TOKEN}", *checks)
    command = [program("schemathesis", "AGENTS_BIN"), "run", f"{api.replica.url}/openapi.json", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]


@pytest.mark.slow
def test_typescript_example_compiles_against_the_document_and_runs(serve, tmp_path):
    api = serve(MEMWEAVE_EMBEDDING_MODEL="auto")
    shutil.copy(REPOSITORY / "examples/typescript/client.mts", tmp_path)
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)
    variables = os.environ | {"MEMWEAVE_URL": api.replica.url, "MEMWEAVE_API_TOKEN": TOKEN}
    for name, *arguments in (
        ("openapi-typescript", "openapi.json", "-o", "memweave.d.ts"),
        ("tsc", "--strict", "--module", "nodenext", "client.mts"),
        ("node", "client.mjs"),
    ):
        command = [program(name, "AGENTS_BIN"), *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "found - An is allergic to peanuts." in done.stdout


def test_compose_keeps_the_data_where_its_postgresql_puts_it(postgres):
    """From version 18 on, the image's data is no longer under /var/lib/postgresql/data."""
    service = yaml.safe_load((REPOSITORY / "compose.yaml").read_text())["services"]["postgres"]
    [(tested,)] = postgres.sql("SELECT current_setting('server_version_num')::int / 10000")
    assert service["volumes"] == ["postgres:/var/lib/postgresql"]
    assert service["image"].endswith(f":pg{tested}")
