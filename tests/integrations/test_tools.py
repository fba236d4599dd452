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
