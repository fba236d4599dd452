"""What `learn` makes of the replies that real servers send."""

import json

import pytest

from memweave import LanguageModelError
from tests.learning.conftest import Script, chat
from tests.servers import scripted_server

ROW, SAIL = {"facts": ["I row."]}, {"facts": ["I sail."]}


@pytest.fixture
def server():
    with scripted_server() as running:
        yield running


@pytest.fixture
def connect(open_memory, server):
    base = {"llm__model": "tiny", "llm__api_base": server.address, "llm__max_retries": 0}
    return lambda **settings: open_memory(**base | {"embedding__model": "none"} | settings)


def reply(*calls, finish="stop", extra=None, **message):
    functions = [{"name": "f", "arguments": c if isinstance(c, str) else json.dumps(c)} for c in calls]
    message["tool_calls"] = [{"id": "1", "type": "function", "function": f} for f in functions]
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]} | (extra or {})


def extracting(answer):
    script = Script()
    script.facts = {"Boats.": answer}
    return script


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            reply('{"facts": ["I ro', finish="length"),
            "finish_reason length); raise max_tokens, which is 2048",
        ),
        (reply(ROW, finish="length"), "finish_reason length"),
        (reply(content=None, finish="length"), "finish_reason length"),
        (reply(content=None, finish="content_filter"), "finish_reason content_filter"),
        ((200, {"choices": [{"finish_reason": "content_filter: OTHER"}]}), "content_filter: OTHER"),
        ((400, {"error": {"message": "Filtered.", "code": "content_filter"}}), "Filtered. (content_filter)"),
        ((400, [{"error": {"message": "The input token count is over"}}]), "tiny: The input token count"),
        (reply(refusal="I cannot help."), "refused: I cannot help."),
        (reply(ROW, '{"facts": ["I sa'), "not a whole JSON object"),
        (reply(ROW, {"facts": "none"}), "several tool calls that disagree on 'facts'"),
    ],
)
async def test_exchange_that_fails_is_named_and_the_next_is_learned(server, connect, answer, cause):
    server.answer = extracting(answer)
    result = await (await connect()).learn(chat("Boats.", "I like tea."))
    [failure] = result.failures
    assert cause in failure.cause and [op.text for op in result.operations] == ["I like tea."]


@pytest.mark.parametrize(
    "answer",
    [
        reply(ROW, SAIL, ROW),
        reply(
            content="".join(
                f"<tool_call>{json.dumps({'name': 'f', 'arguments': call})}</tool_call>\n"
                for call in (ROW, SAIL)
            )
        ),
        reply(content='{"facts": ["I row.", "I sail."]} {"and so on and', finish="length"),
        reply(content=[{"type": "thinking"}, {"type": "text", "text": '{"facts": ["I row.", "I sail."]}'}]),
    ],
)
async def test_whole_answer_is_used(server, connect, answer):
    server.answer = extracting(answer)
    result = await (await connect()).learn(chat("Boats."))
    assert [op.text for op in result.operations] == ["I row.", "I sail."]


@pytest.mark.parametrize(
    "answer",
    [(403, [{"error": {"message": "No quota for k-123."}}]), (200, {"error": "No quota for k-123."})],
)
async def test_error_is_read_from_any_body(server, connect, answer):
    server.answer = lambda request: answer
    with pytest.raises(LanguageModelError, match=r"model tiny: No quota for \[key\]\."):
        await (await connect(llm__api_key="k-123")).learn(chat("Boats."))


async def test_no_enum_has_an_empty_value(server, connect):
    server.answer = script = Script()
    script.decisions = {"I like green tea.": ("NOOP", "I like tea.", "")}
    result = await (await connect()).learn(chat("I like tea.", "I like green tea."))
    assert [op.kind for op in result.operations] == ["ADD", "NOOP"]
    offered = [tool["function"]["parameters"] for r in server.requests for tool in r.get("tools", ())]
    decision = offered[-1]["properties"]["decisions"]["items"]["properties"]
    assert len(decision["ids"]["items"]["enum"]) == 2 and '""' not in json.dumps(offered)


@pytest.mark.parametrize("model", ["ollama/tiny", "tiny"])
@pytest.mark.parametrize(
    ("words", "read", "is_cut"),
    [(6000, 4096, True), (6000, 2050, True), (1500, 2050, False), (3000, 3600, False)],
)
async def test_prompt_that_ollama_cut_is_reported(server, connect, model, words, read, is_cut):
    usage = {"prompt_tokens": read, "total_tokens": read + 20}
    server.answer = lambda request: reply(ROW, extra={"usage": usage, "system_fingerprint": "fp_ollama"})
    running = [
        {"name": "other:latest", "context_length": 64},
        {"name": "tiny:latest", "context_length": 4096},
    ]
    server.page = lambda path: (200, {"models": running})
    result = await (await connect(llm__model=model)).learn(chat("boat " * words)[:1], dry_run=True)
    assert ["OLLAMA_CONTEXT_LENGTH" in failure.cause for failure in result.failures] == [True] * is_cut
    assert len(result.operations) == 1 - is_cut and set(server.fetched) == {"/api/ps"}


async def test_ollama_that_reports_no_size_gets_a_warning_for_a_long_prompt(server, connect, caplog):
    server.answer = lambda request: reply(ROW)
    memory = await connect(llm__model="ollama/tiny")
    await memory.learn(chat("Boats."), dry_run=True)
    assert "may have cut" not in caplog.text
    await memory.learn(chat("boat " * 3000, "ship " * 3000), dry_run=True)
    assert caplog.text.count("may have cut") == 1
