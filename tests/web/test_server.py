import json
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.web.render import to_html
from memweave.web.review_routes import Views
from tests.support import fetch, run_mem, serving


@pytest.fixture
def server(folder):
    folder.note("memory/kiln.md", "The kiln is hot.")
    folder.write("secret.md", "Not memory.")
    with serving("-w", folder.root, "serve", "--embedding-model", "none") as running:
        running.base, _, token = running.address.partition("/#token=")
        running.key = {"Authorization": f"Bearer {token}"}
        yield running


def test_only_the_page_itself_with_the_token_changes_anything(folder, server):
    shown = json.loads(fetch(f"{server.base}/api/file?path=memory/kiln.md", **server.key)[1])
    forget = f"{server.base}/api/forget", {"id": shown["blocks"][0]["memory"]["id"], "path": shown["path"]}
    forget[1]["was"] = "The kiln is hot."
    before = folder.snapshot()
    assert server.base.startswith("http://127.0.0.1:")
    assert fetch(*forget)[0] == fetch(*forget, Authorization="Bearer wrong")[0] == 401
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
        assert (
            fetch(*forget, **server.key, **headers)[0]
            == fetch(f"{server.base}/api/files", **headers)[0]
            == 403
        )
    assert fetch(f"{server.base}/api/files", Sec_Fetch_Site="cross-site")[0] == 403
    assert fetch(f"{server.base}/api/forget?id=x", **server.key)[0] == 404 and folder.snapshot() == before
    assert fetch(*forget, **server.key, Origin=server.base)[0] == 200 and "~~" in folder.read(
        "memory/kiln.md"
    )


def test_nothing_is_read_without_the_token(server):
    token = server.address.partition("=")[2]
    views = [name for name in dir(Views) if not name.startswith("_")]
    assert {"search", "file", "overview", "version"} <= set(views)
    for path in (*(f"api/{name}" for name in views), "api/enter", "api/search/", "app.js/../api/files", "x"):
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {token[:-1]}"}):
            status, text = fetch(f"{server.base}/{path}?q=kiln", **headers)
            assert status == 401 and "kiln" not in text and token not in text
    assert fetch(f"{server.base}/api/enter", {})[0] == 401
    status, text = fetch(f"{server.base}/")
    assert status == 200 and token not in text
    assert "The kiln is hot." in fetch(f"{server.base}/api/search?q=kiln", **server.key)[1]


def test_a_link_is_traded_once_for_a_token_that_is_never_printed(server):
    traded = json.loads(fetch(f"{server.base}/api/enter", {}, **server.key)[1])
    assert fetch(f"{server.base}/api/files", Authorization=f"Bearer {traded}")[0] == 200
    assert fetch(f"{server.base}/api/files", **server.key)[0] == 401
    assert fetch(f"{server.base}/api/enter", {}, **server.key)[0] == 401
    assert traded not in next(line for line in server.stdout if "another browser" in line)


def test_bad_request_is_named(folder, server):
    for route, body, status, named in [
        ("file?path=secret.md", None, 400, "not a memory file"),
        ("file?path=memory/kiln.md&line=x", None, 400, "line must be a whole number"),
        ("search", None, 400, "q must be a string"),
        ("_note?path=secret.md", None, 404, "no such route"),
        ("update", b"[", 400, "JSON object"),
        ("update", {"id": 5}, 400, "id must be a string"),
        ("commit", {"only": " "}, 400, "the changes to commit"),
        ("changes", None, 200, "git init"),
    ]:
        answer = fetch(f"{server.base}/api/{route}", body, **server.key)
        assert answer[0] == status and named in answer[1]
    taken = server.base.rpartition(":")[2]
    assert "choose another with --port" in run_mem("-w", folder.root, "serve", "--port", taken, status=1)[1]


PIECES = [
    *"[]()<>!`*\"'\\|#\n ",
    "javascript:x",
    "https://a.example/",
    "a.md",
    "[[",
    "]]",
    "[^",
    "==",
    "<script>",
    " onload=",
    "&#106;",
    "```",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_note_renders_to_harmless_html(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "img", "iframe", "svg", "style")
            assert {name for name, _ in attributes} <= {"href", "target", "rel", "class", "start"}
            assert dict(attributes).get("href", "#/").startswith(("#/", "https://"))

    Checker().feed(to_html(text, "memory/a.md"))
