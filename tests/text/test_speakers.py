from memweave.text.speakers import ROLES, label

NAMES = {
    "assistant": "Assistant, AI, Bot, Agent, Model, ChatGPT, Codex, Gemini, Cursor, Claude, Trợ lý, 助手",
    "user": "User, Human, Me, Người dùng, 用户",
}


def test_the_roles_are_listed_under_the_keywords_of_their_labels():
    labelled = {
        " ".join(label(f"{name}: hello")): role for role, names in NAMES.items() for name in names.split(", ")
    }
    assert labelled == ROLES
