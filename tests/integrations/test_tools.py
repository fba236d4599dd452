import pytest
from jsonschema import Draft202012Validator

from memweave import ConfigError
from memweave.integrations.tools import MemoryTools


async def test_schemas_and_calls_serve_plain_function_calling(keyword_memory):
    tools = MemoryTools(keyword_memory, user="an", namespace="shop")
    for openai, anthropic in zip(tools.schemas(), tools.schemas("anthropic"), strict=True):
        Draft202012Validator.check_schema(anthropic["input_schema"])
        assert openai["function"]["parameters"] == anthropic["input_schema"]
    stored = await tools.call("memory_remember", '{"text": "The kiln is hot.", "ttl": null, "user": "an"}')
    assert (stored["user"], stored["namespace"]) == ("an", "shop")
    assert len((await tools.call("memory_search", {"query": "kiln", "max_results": 2.0}))["results"]) == 1
    assert "kiln" in (await tools.call("memory_get", {"path": stored["path"]}))["text"]
    with pytest.raises(ConfigError, match="not valid JSON"):
        await tools.call("memory_search", '{"query": ')


async def test_long_limits_are_enforced_but_not_published(keyword_memory):
    tools = MemoryTools(keyword_memory)
    arguments = [schema for spec in tools.specs.values() for schema in spec.arguments.values()]
    assert max(schema.get("maxLength", 0) for schema in arguments) == 200
    assert max(schema.get("maximum", 0) for schema in arguments) < 2**31
    assert not any("" in schema.get("enum", ()) for schema in arguments)
    Draft202012Validator(tools.specs["memory_search"].parameters).validate({"query": "kiln", "user": ""})
    with pytest.raises(ConfigError, match="text: longer than 100,000"):
        await tools.call("memory_remember", {"text": "x" * 100_001})


async def test_update_passes_never_on(keyword_memory, monkeypatch):
    stored, passed = await keyword_memory.remember("The kiln is hot.", ttl="7d"), []

    async def update(memory_id, text, **options):
        passed.append(options)
        return stored

    monkeypatch.setattr(keyword_memory, "update", update)
    await MemoryTools(keyword_memory).call("memory_update", {"id": stored.id, "text": "Hot.", "ttl": "never"})
    assert [options["ttl"] for options in passed] == ["never"]
