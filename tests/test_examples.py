import json

import pytest

from tests.servers import scripted_server
from tests.support import REPOSITORY, run_python

CLIENT = """
from fastapi.testclient import TestClient

with TestClient(app) as client:
    def call(method, path, user, **body):
        return client.request(method, path, headers={"X-User": user}, json=body or None)

    call("POST", "/conversations/1", "an", text="I am allergic to peanuts.")
    print(call("POST", "/conversations/2", "an", text="What am I allergic to?").json()["answer"])
    print(call("POST", "/conversations/1", "bo", text="What am I allergic to?").json()["answer"])
    first = call("GET", "/memories?limit=1", "an").json()[0]["id"]
    print([call("GET", f"/memories/{first}", user).status_code for user in ("an", "bo", " ")])
    call("DELETE", "/conversations/1", "an")
    print("peanuts" in call("GET", "/me", "an").text, call("DELETE", "/me", "an").status_code)
    print(repr(call("GET", "/me", "an").text), len(call("GET", "/memories", "bo").json()))
"""


def scripted(request):
    """It stores an allergy if it has a tool for that, and otherwise says what its instructions hold."""
    last = request["messages"][-1]
    told = str(
        [message["content"] for message in request["messages"] if message["role"] in ("system", "developer")]
    )
    message = {"role": "assistant", "content": "Peanuts." if "peanuts" in told else "No idea."}
    if request.get("tools") and last["role"] == "user" and "peanuts" in last["content"]:
        call = {"name": "remember", "arguments": json.dumps({"fact": "The user is allergic to peanuts."})}
        message |= {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": call}]}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return 200, {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


@pytest.fixture
def model(monkeypatch):
    with scripted_server(scripted) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.address)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield


def run_example(name, folder, *arguments, then=""):
    source = (REPOSITORY / "examples" / name).read_text(encoding="utf-8")
    return run_python(source + then, folder.root, *arguments)


def test_agent_loop_recalls_and_commits_once(folder):
    folder.git("init")
    prompt = run_example("agent_loop.py", folder).partition("The model would read:")[2]
    assert "currency: VND" in prompt and "goes to Linh" in prompt and "peanuts" not in prompt
    assert run_example("agent_loop.py", folder).count("Already known") == 2
    assert folder.git("log", "--format=%s") == "example run: add 3\n"


def test_two_agents_share_the_episode_only(folder):
    lines = run_example("two_agents.py", folder).splitlines()
    assert (
        len(lines) == 4
        and sum("(shared): - [episodic] The checkout release was" in line for line in lines) == 2
    )
    assert [line.split()[0] for line in lines if "fix/rounding" in line] == ["builder"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai_agents.py", "pydantic_ai_agent.py"])
def test_a_frameworks_agent_remembers_for_one_user(folder, model, name):
    run_example(name, folder, "an", "I am allergic to peanuts.")
    answers = [run_example(name, folder, user, "What am I allergic to?") for user in ("an", "bo")]
    assert answers == ["Peanuts.\n", "No idea.\n"]


@pytest.mark.slow
def test_the_service_keeps_each_users_memory_apart(folder, model, monkeypatch):
    monkeypatch.setenv("MEMWEAVE_WORKSPACE", str(folder.root))
    printed = run_example("fastapi_service.py", folder, then=CLIENT)
    assert printed.splitlines() == ["Peanuts.", "No idea.", "[200, 404, 400]", "False 200", "'' 1"]
