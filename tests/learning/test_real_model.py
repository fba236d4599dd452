import pytest

from tests.learning.local_model import served
from tests.parts import program, started


@pytest.mark.slow
async def test_learning_through_llama_cpp(folder, open_memory, tmp_path):
    """The model is too small to judge extraction by. This holds the protocol, whatever it says."""
    messages = [
        {"role": "user", "content": "My name is An and I live in Da Nang.", "timestamp": "2026-06-17"},
        {"role": "assistant", "content": "Nice to meet you, An."},
        {"role": "user", "content": "I am allergic to peanuts."},
        {"role": "assistant", "content": "I will keep that in mind."},
    ]
    server = program("llama-server", "LLAMA_BIN")
    with started("llama-server", lambda: served(server, tmp_path)) as address:
        mw = await open_memory(
            llm__model="smollm2", llm__api_base=address, llm__max_tokens=300, llm__timeout=600
        )
        result = await mw.learn(messages, user="an")
        stored = {memory.id for memory in await mw.list_memories(user="an")}
        again = await mw.learn(messages, user="an", dry_run=True)
        await mw.close()
    print(result)

    assert result.extracted and result.tokens_used > 500
    assert again.messages_skipped == len(messages) - 2 * len(result.failures)
    assert stored == {op.id for op in result.operations if op.id} - {
        op.old_id for op in result.operations if op.kind == "DELETE"
    }
    assert {b"user: an" in data for data in folder.snapshot().values()} == {True}
