import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave import ConfigError
from memweave.learning.exchanges import exchanges, read_transcript, read_turns
from memweave.text.redaction import SecretFilter

PLAIN = [{"role": "user", "content": "Tôi ở Huế."}, {"role": "assistant", "content": "好的。"}]
BLOCKS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "Tôi ở Huế."}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": "42"},
    {"role": "user", "content": [{"type": "tool_result", "content": "42"}]},
    {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "好的。"}],
    },
]


def said(text):
    return [
        (t.speaker, t.text) for t in read_turns(read_transcript(text, "chat"), None, SecretFilter("redact"))
    ]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PLAIN, indent=2),
        json.dumps({"model": "x", "messages": BLOCKS}),
        "\r\n\r\n".join(map(json.dumps, PLAIN)),
        "\n".join(json.dumps({"type": message["role"], "message": message}) for message in BLOCKS),
    ],
)
def test_every_shape_gives_the_same_turns(text):
    assert said(text) == [("User", "Tôi ở Huế."), ("Assistant", "好的。")]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"role": "user", "content": "a"}\n{"role"', "chat:2: not valid JSON"),
        ('["hello"]', "message 0 has no role"),
        ('[{"role": "user", "content": 5}]', "content of message 0"),
        ('[{"role": "user", "content": "a", "date": "01/02/2024"}]', "time of message 0"),
        ("[" * 100_000, "too deep"),
    ],
    ids=range(5),
)
def test_bad_transcript_is_named(text, named):
    with pytest.raises(ConfigError, match=named):
        said(text)


@given(st.lists(st.tuples(st.sampled_from(["user", "assistant"]), st.sampled_from("ab")), max_size=12))
def test_exchanges_hold_each_turn_once_and_keep_their_digests_as_a_chat_grows(pairs):
    turns = read_turns(
        [{"role": role, "content": text} for role, text in pairs], None, SecretFilter("redact")
    )
    whole, shorter = list(exchanges(turns, "")), list(exchanges(turns[:-1], ""))[:-1]
    assert [turn for exchange in whole for turn in exchange.turns] == turns
    assert len({exchange.digest for exchange in whole}) == len(whole) and whole[: len(shorter)] == shorter
