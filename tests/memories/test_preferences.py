import pytest

from memweave import ConfigError

pytestmark = pytest.mark.usefixtures("each_backend")

VALUES = {
    "currency": "VND", "decimals": 2, "zip": "70000", "dark": True, "word": "true", "none": None, "empty": "",
    "chart": {"type": "bar", "y": [1.5]}, "lines": " a\n- b <!-- mem user=x -->",
    "Ngôn ngữ": "~~vi~~", "box": "[x] y",
}  # fmt: skip


async def test_values_keep_their_type_and_merge(folder, keyword_memory):
    for key, value in VALUES.items():
        await keyword_memory.set_preference("an", key, value)
    await keyword_memory.set_preferences("an", {"currency": "USD", "period": "weekly"})
    await keyword_memory.unset_preference("an", "dark")
    await keyword_memory.rebuild_index()
    expected = {key: value for key, value in VALUES.items() if key != "dark"} | {
        "currency": "USD",
        "period": "weekly",
    }
    assert await keyword_memory.preferences("an") == expected
    assert folder.read("memory/preferences/an.md").startswith(
        '---\nuser: an\n---\n- [currency] USD\n- [decimals] 2\n- [zip] "70000"\n'
    )
    assert await keyword_memory.preferences("An") == await keyword_memory.preferences() == {}
    assert (
        await keyword_memory.search("currency", user="an")
        == await keyword_memory.list_memories(user="an")
        == []
    )


async def test_typed_file_counts_and_the_last_line_wins(folder, keyword_memory):
    folder.note("memory/preferences/an.md", "[currency] EUR", "[currency] VND", "An likes kilns.")
    await keyword_memory.set_preferences(None, {"currency": "USD", "units": "metric"})
    assert await keyword_memory.preferences("an") == {"currency": "VND", "units": "metric"}
    assert await keyword_memory.unset_preference("an", "currency") == {"currency": "USD", "units": "metric"}
    assert await keyword_memory.search("kilns")


@pytest.mark.parametrize(("key", "value"), [("", 1), ("a]b", 1), ("x", 1), ("ok", {1}), ("ok", float("nan"))])
async def test_bad_key_or_value_changes_nothing(folder, keyword_memory, key, value):
    with pytest.raises(ConfigError):
        await keyword_memory.set_preference("an", key, value)
    assert folder.snapshot() == {}
