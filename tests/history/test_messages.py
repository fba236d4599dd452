"""A default commit message quotes no text that is gone, unapproved or private."""

import pytest

SECRET = "The vault code is zanzibar."


@pytest.fixture(autouse=True)
def repository(folder):
    folder.git("init", "-b", "main")


def messages(folder, revisions="-1"):
    return folder.git("log", "--format=%B", revisions).lower()


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("in_session", [True, False])
@pytest.mark.parametrize("removal", ["forget", "purge", "replace"])
async def test_removed_text_is_not_quoted(folder, mw, removal, in_session, committed):
    stored = await mw.remember(SECRET)
    if committed:
        await mw.commit("Start")

    async def work():
        await mw.remember("The kiln is hot.", replaces=stored.id if removal == "replace" else None)
        if removal != "replace":
            await getattr(mw, removal)(stored.id)

    if in_session:
        async with mw.session("run"):
            await work()
    else:
        await work()
        await mw.commit()
    assert "the kiln is hot" in messages(folder) and "zanzibar" not in messages(folder)


async def test_pending_and_rejected_text_is_not_quoted(folder, mw):
    folder.note("memory/facts.md", f"{SECRET} <!-- mem id=k3v9x2ab pending=true -->")
    [change] = (await mw.commit()).changes
    assert change.after.status == "pending"
    await mw.forget(change.id)  # this rejects a proposal
    await mw.commit()
    assert messages(folder, "-2").count(change.id) == 2 and "zanzibar" not in messages(folder, "-2")


async def test_revert_quotes_neither_what_it_removes_nor_what_it_brings_back(folder, mw):
    stored = await mw.remember(SECRET)
    added = await mw.commit("Note that the vault code is Zanzibar")
    await mw.purge(stored.id)
    await mw.commit()
    await mw.revert("HEAD")
    assert (await mw.revert(added.rev)).message.startswith(f"Revert {added.rev[:8]}: forget 1")
    assert messages(folder, "-3").count(stored.id) == 3 and "zanzibar" not in messages(folder, "-3")


async def test_another_line_does_not_give_the_text_away(folder, mw):
    stored = await mw.remember(SECRET)
    await mw.forget(stored.id)
    folder.note("memory/log.md", f"An said: {SECRET}")
    assert len((await mw.commit()).changes) == 2 and "zanzibar" not in messages(folder)


async def test_text_with_an_unreadable_scope_or_behind_a_filter_is_not_quoted(folder, mw):
    folder.write("memory/hidden.md", f"---\nuser: [an\n---\n- {SECRET}\n")
    folder.write(".gitattributes", "locked.md filter=crypt\n")
    folder.note("memory/locked.md", "Zanzibar opens it.")
    assert {SECRET, "Zanzibar opens it."} <= {change.text for change in (await mw.commit()).changes}
    assert "zanzibar" not in messages(folder)
