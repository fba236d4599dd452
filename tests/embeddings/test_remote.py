import time

import pytest

from memweave import ConfigError
from memweave.core.names import served
from tests.servers import embeddings, failure, scripted_server
from tests.support import SOFTWARE_NOTES, texts


@pytest.fixture
def server():
    with scripted_server() as running:
        yield running


@pytest.fixture
def connect(folder, open_memory, server, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # so that each test measures the scale
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    base = {"embedding__model": "tiny", "embedding__api_base": server.address, "embedding__max_retries": 0}
    return lambda **settings: open_memory(**base | settings)


async def test_replies_out_of_order_go_to_their_texts_and_tokens_are_counted(connect, server):
    memory = await connect(embedding__batch_size=2, embedding__api_key="k-123")
    for note in SOFTWARE_NOTES:
        hit = (await memory.search(note, strategy="vector"))[0]
        assert texts([hit]) == [note] and hit.vector_score == pytest.approx(1)
    assert max(len(request["input"]) for request in server.requests) == 2
    assert {request["key"] for request in server.requests} == {"Bearer k-123"}
    sent = sum(len(text.split()) for request in server.requests for text in request["input"])
    assert (await memory.status()).tokens_used == sent


async def test_retry_waits_as_long_as_the_server_asks(connect, server):
    server.answer = lambda r: (
        failure(429, "slow down", ("Retry-After", 1.2)) if len(server.requests) == 1 else embeddings(r)
    )
    assert (await (await connect(embedding__max_retries=1)).index()).embeddings_computed == 3
    assert server.requests[1]["at"] - server.requests[0]["at"] >= 1.2


async def test_unpublished_limits_are_found_by_halving(folder, connect, server):
    def strict(request):
        too_much = len(request["input"]) > 2 or max(map(len, request["input"])) > 200
        return failure(400, "input is too large") if too_much else embeddings(request)

    server.answer = strict
    folder.note("memory/long.md", "a few words " * 60)
    result = await (await connect()).index()
    assert (result.embeddings_computed, result.embeddings_pending) == (4, 0)
    assert (await (await connect()).search("Valkey"))[0].vector_score > 0


def slow(request):
    time.sleep(1)
    return embeddings(request)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda _: failure(503, "loading"), "answered 503"),
        (lambda _: failure(401, "bad key k-123"), "bad key [key]"),
        (lambda _: (200, b"<html>"), "did not answer with embeddings"),
        (lambda _: (200, {"data": [{"index": 0, "embedding": [float("nan")]}]}), "NaN"),
        (lambda _: (403, [{"error": {"code": 403, "message": "No quota."}}]), "the model tiny: No quota."),
        (lambda _: (200, {"error": {"message": "No credit."}}), "the model tiny: No credit."),
        (slow, "did not answer in 0.3 s"),
    ],
)
async def test_failing_server_gives_keyword_results_and_vectors_come_later(
    connect, server, caplog, answer, cause
):
    server.answer = answer
    memory = await connect(embedding__timeout=0.3 if answer is slow else 30, embedding__api_key="k-123")
    [hit] = await memory.search("Valkey")
    assert hit.vector_score is None and (await memory.status()).embeddings_pending == 3
    assert cause in caplog.text and "k-123" not in caplog.text
    server.answer = embeddings
    await (await connect()).search("Valkey")
    assert (await memory.status()).embeddings_pending == 0


async def test_server_that_is_down_is_named(connect, server, caplog):
    server.shutdown()
    server.server_close()
    assert texts(await (await connect()).search("Valkey")) == [SOFTWARE_NOTES[1]]
    assert f"cannot reach 127.0.0.1:{server.server_port}" in caplog.text


async def test_ollama_name_goes_to_its_server_without_openais_key(connect, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-ollama")
    await (await connect(embedding__model="ollama/tiny", embedding__api_base=server.address[:-3])).index()
    assert {(request["model"], request["key"]) for request in server.requests} == {("tiny", "Bearer none")}


@pytest.mark.parametrize("unnumbered", [{0}, {0, 1, 2}])
async def test_items_without_an_index_go_to_their_texts(connect, server, unnumbered):
    def answer(request):
        items = embeddings(request)[1]["data"][::-1]
        data = [{"embedding": i["embedding"]} if i["index"] in unnumbered else i for i in items]
        return 200, {"data": data if len(unnumbered) > 1 else data[::-1]}

    server.answer = answer
    memory = await connect()
    for note in SOFTWARE_NOTES:
        assert texts(await memory.search(note, strategy="vector"))[0] == note
    assert 3 in {len(request["input"]) for request in server.requests}


@pytest.mark.parametrize(
    ("given", "path", "azure_key"),
    [
        ("/openai/deployments/d", "/openai/deployments/d/embeddings", "k-123"),
        ("/openai/deployments/d/embeddings", "/openai/deployments/d/embeddings", "k-123"),
        ("/", "/openai/deployments/tiny/embeddings", "k-123"),
        ("/openai/v1/", "/openai/v1/embeddings", None),
    ],
)
async def test_azure_gets_its_api_version_and_key(connect, server, given, path, azure_key):
    query = "?api-version=2024-10-21"
    memory = await connect(
        embedding__api_base=server.address[:-3] + given + query, embedding__api_key="k-123"
    )
    assert (await memory.index()).embeddings_computed == 3
    assert {(r["path"], r["azure_key"]) for r in server.requests} == {(path + query, azure_key)}
    assert azure_key or server.requests[0]["key"] == "Bearer k-123"


async def test_ollama_host_is_honoured(connect, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    memory = await connect(embedding__model="ollama/tiny", embedding__api_base=None)
    assert (await memory.index()).embeddings_computed == 3


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://localhost:11434"),
        ("0.0.0.0", "http://localhost:11434"),
        (":8000", "http://localhost:8000"),
        (' "box" ', "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:8000", "http://[::1]:8000"),
        ("https://box.example/ollama/", "https://box.example/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert served("ollama/tiny", None) == ("tiny", f"{address}/v1")
    assert served("ollama/tiny", "http://set")[1] == "http://set/v1"


@pytest.mark.parametrize("host", ["box:port", "ftp://box"])
def test_bad_ollama_host_is_named(monkeypatch, host):
    monkeypatch.setenv("OLLAMA_HOST", host)
    with pytest.raises(ConfigError, match="OLLAMA_HOST"):
        served("ollama/tiny", None)
