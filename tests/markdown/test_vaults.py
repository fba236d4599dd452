"""Notes as Obsidian and Logseq write them."""

import datetime as dt
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memweave import SyncMemWeave, load_config
from memweave.exceptions import StorageError
from memweave.markdown.dates import day_of_file
from memweave.markdown.note import read_note
from tests.support import Folder

DAY = dt.date(2024, 1, 15)
LOGSEQ = """\
title:: Kiln log
alias:: Oven, [[Furnace]]

- DONE Glaze the bowls
  id:: 65a4f1c2-0b1e-4c55-9f3a-1d2e3f4a5b6c
  collapsed:: true
  supplier:: Hesketh
  SCHEDULED: <2024-01-15 Mon>
  :LOGBOOK:
  CLOCK: [2024-01-15 Mon 09:00:00]--[2024-01-15 Mon 10:00:00] =>  01:00:00
  :END:
  with celadon
\t- Cool them slowly
"""


async def found(memory, query, **options):
    return [hit.snippet for hit in await memory.search(query, min_score=0.01, **options)]


async def test_a_block_id_and_a_comment_outlast_update_and_forget(folder, mw):
    folder.write("Kiln.md", "- Kiln is hot. %%ask Dana%% ^a1b2c3\n- Clay is wet.\n")
    hit = (await mw.search("kiln hot"))[0]
    assert hit.snippet == "- Kiln is hot."
    await mw.update(hit.id, "Kiln is cold.")
    mark = f"<!-- mem id={hit.id} rev=2 -->"
    assert folder.read("Kiln.md") == f"- Kiln is cold. {mark} %%ask Dana%% ^a1b2c3\n- Clay is wet.\n"
    assert (await found(mw, "cold"), await found(mw, "a1b2c3 Dana")) == (["- Kiln is cold."], [])
    await mw.forget(hit.id)
    assert folder.read("Kiln.md").startswith("- ~~Kiln is cold.~~ <!--")
    assert folder.read("Kiln.md").endswith("--> %%ask Dana%% ^a1b2c3\n- Clay is wet.\n")


async def test_logseq_properties_stay_under_the_first_line(folder, mw):
    folder.write("pages/kiln.md", LOGSEQ)
    hit, *_ = await mw.search("celadon")
    assert (hit.snippet, hit.start_line, hit.end_line) == ("- DONE Glaze the bowls\n  with celadon", 4, 12)
    assert await found(mw, "clock logbook collapsed scheduled") == []
    assert (await found(mw, "Hesketh"))[0] == hit.snippet and await found(mw, "furnace")
    updated = await mw.update(hit.id, "TODO Glaze the cups\nnote:: in blue ^2")
    assert (updated.task, updated.text) == ("open", "Glaze the cups\nnote:: in blue ^2")
    before, after = LOGSEQ.split("\n"), folder.read("pages/kiln.md").split("\n")
    assert after[3].startswith("- TODO Glaze the cups <!-- mem") and after[4:11] == before[4:11]


@pytest.mark.parametrize("text", ["TODO list ^abc", "a\nid:: 5", "50%% or 60%% of it", "[RFC 9110] says"])
async def test_what_was_remembered_is_text_whatever_it_looks_like(mw, text):
    stored = await mw.remember(text)
    assert [(m.text, m.task) for m in await mw.list_memories()] == [(text, None)] == [(stored.text, None)]


WORDS = st.lists(
    st.sampled_from(["kiln", "[[Bob]]", "#clay", "lò", "窑", "**hot**", "`a ^b`"]), min_size=1, max_size=3
).map(" ".join)
BLOCKS = st.tuples(
    st.booleans(),
    st.sampled_from(["", "TODO ", "DONE ", "[ ] ", "[/] "]),
    WORDS,
    st.sampled_from(["", " ^a1b2c3", " %%aside%%", " %%aside%% ^x-1"]),
    st.lists(
        st.sampled_from(
            [["id:: 65a4-f1"], ["collapsed:: true"], ["who:: [[Eve]]"], [":LOGBOOK:", "CLOCK: [1]", ":END:"]]
        ),
        max_size=3,
    ),
)


@settings(max_examples=40)
@given(
    blocks=st.lists(BLOCKS, min_size=1, max_size=5),
    indent=st.sampled_from(["\t", "  "]),
    newline=st.sampled_from(["\n", "\r\n"]),
    top=st.sampled_from([[], ["---", "tags: [a]", "---"], ["title:: T", ""], ["%%", "- hidden", "%%", ""]]),
    new=st.one_of(st.none(), WORDS, st.just("one\nkey:: two ^three\n%%four%%")),
    chosen=st.integers(0, 4),
)
def test_a_change_leaves_every_other_byte(tmp_path_factory, blocks, indent, newline, top, new, chosen):
    written = []
    for number, (nested, box, words, trailer, properties) in enumerate(blocks):
        lead = indent * (nested and number > 0)
        under = [f"{lead}  {line}" for group in properties for line in group]
        written.append([f"{lead}- {box}{words} {number}{trailer}", *under])
    chosen %= len(blocks)

    def joined(groups):
        return "".join(line + newline for group in groups for line in group)

    folder = Folder(tmp_path_factory.mktemp("vault"))
    folder.write("note.md", joined([top, *written]))
    config = load_config(folder.root, {"embedding.model": "none", "progress": False})
    with SyncMemWeave(config) as memory:
        old = memory.list_memories()[chosen]
        changed = memory.update(old.id, new) if new else memory.forget(old.id)
    before, after, text = (
        joined([top, *written[:chosen]]),
        joined(written[chosen + 1 :]),
        folder.read("note.md"),
    )
    assert text.startswith(before) and text.endswith(after)
    lines = text[len(before) : len(text) - len(after)].split(newline)[:-1]
    kept = written[chosen][1:]
    assert lines[1 : 1 + len(kept)] == kept
    assert [lines[0], *lines[1 + len(kept) :]][-1].endswith(blocks[chosen][3])
    assert (changed.text, changed.task) == (new or old.text, old.task)


@pytest.mark.parametrize(
    "path",
    [
        *("2024_01_15", "2024/01/15", "Daily/2024/01-January/15", "20240115", "15-01-2024", "01-15-2024"),
        *(
            "Jan 15th, 2024",
            "Monday, 15 January 2024",
            "2024年1月15日",
            "15.01.2024 standup",
            "ngày 15 tháng 1 năm 2024",
        ),
    ],
)
def test_daily_notes_are_dated(path):
    assert day_of_file(f"{path}.md") == DAY


@pytest.mark.parametrize(
    "name", ["03-04-2024", "202401151230 idea", "2024-13-45", "1.2.3", "2024", "May 2024"]
)
def test_other_names_are_not(name):
    assert day_of_file(f"{name}.md") is None


@given(st.text("YMDdoE[]'/-_ (\\", max_size=20), st.text("0123-/ Ja", max_size=20))
def test_any_format_reads_a_day_or_none(day_format, name):
    assert isinstance(day_of_file(f"{name}.md", (day_format,)), dt.date | None)


@pytest.mark.parametrize(
    ("file", "content", "day"),
    [
        (".obsidian/daily-notes.json", json.dumps({"format": "DD-MM-YYYY"}), dt.date(2024, 4, 3)),
        (".obsidian/daily-notes.json", json.dumps({"format": "[Day]/YYYY/MM-DD-YYYY"}), dt.date(2024, 3, 4)),
        (
            "logseq/config.edn",
            ';; :journal/file-name-format "dd-MM-yyyy"\n{:journal/file-name-format "MM-dd-yyyy"}',
            dt.date(2024, 3, 4),
        ),
        (".obsidian/daily-notes.json", "{not json", None),
    ],
)
async def test_an_ambiguous_name_follows_the_vaults_setting(folder, mw, file, content, day):
    folder.note("Day/2024/03-04-2024.md", "Fired the kiln.")
    assert [hit.date for hit in await mw.search("kiln")] == [None]
    assert any("2024-04-03 or 2024-03-04" in finding.message for finding in await mw.doctor())
    folder.write(file, content)
    assert [hit.date for hit in await mw.search("kiln")] == [day]


async def test_only_a_date_beyond_doubt_lets_prune_delete(folder, mw):
    folder.write("Journal.md", "## 2024-01-15\n- Fired.\n### Evening\n- Cooled.\n## Ideas\n- Raku.\n")
    folder.note("2024_01_15.md", "Wedged.")
    folder.write("Dana.md", "---\ncreated: 2024-01-15\n---\n- works_at [[Acme]]\n")
    folder.write("2024-01-15.md", "---\nmood: calm\n---\n- Trimmed.\n")
    dated = await mw.list_memories(since=DAY, until=DAY)
    assert {m.text for m in dated} == {"Fired.", "Cooled.", "Wedged.", "Trimmed.", "works_at [[Acme]]"}
    assert [(f.date, f.is_evergreen) for f in await mw.files() if f.path == "Dana.md"] == [(DAY, True)]
    assert [link.relation for link in (await mw.graph("Dana")).relations] == ["works_at"]
    assert [m.text for m in (await mw.prune(max_age={"semantic": "1y"})).memories] == ["Trimmed."]


@pytest.mark.usefixtures("each_backend")
async def test_front_matter_titles_and_folders_are_found(folder, memory):
    folder.write("People/Dana.md", "---\nphone: 555-0142\nrole: glazier\ncssclasses: wide\n---\nLikes tea.\n")
    folder.write("Quokka habitat.md", "")
    folder.note("Clients/Acme/Terms.md", "Invoices are due in thirty days.")
    folder.write("Eve.md", "---\nuser: eve\nphone: 555-0199\n---\n")
    for query, path in {
        "555-0142": "People/Dana.md",
        "glazier": "People/Dana.md",
        "quokka": "Quokka habitat.md",
        "Acme": "Clients/Acme/Terms.md",
    }.items():
        assert (await memory.search(query))[0].path == path
    assert [(h.snippet, h.start_line) for h in await memory.search("glazier")][:1] == [("role: glazier", 3)]
    assert await found(memory, "cssclasses 0199", strategy="keyword") == []


def test_tasks_have_their_state():
    boxes = [
        "TODO",
        "DOING\u00a0",
        "LATER",
        "[/]",
        "[ ]",
        "DONE",
        "CANCELED",
        "[-]",
        "[x]",
        "TODOS",
        "[RFC 9110]",
    ]
    note = read_note("a.md", "".join(f"- {box} it\n" for box in boxes))
    assert [part.memory.task for part in note.parts] == ["open"] * 5 + ["done"] * 4 + [None] * 2
    assert (note.parts[-1].memory.type, note.parts[-1].memory.text) == ("semantic", "[RFC 9110] it")


async def test_editor_data_is_not_searched(folder, mw):
    folder.write(
        "a.md",
        'Seen.\n\n%%\nunseen\n\n- unseen\n%%\n<div align="unseen">\n\n</div>\n\n^unseen\n\n'
        "```\n%%time\n```\n",
    )
    drawing = "==⚠ Switch to EXCALIDRAW VIEW, unseen==\n## Text Elements\nSeen ^abc\n\n"
    drawing += '## Drawing\n```json\n{"unseen": 1}\n```\n'
    folder.write("b.excalidraw.md", f"---\nexcalidraw-plugin: unseen\n---\n{drawing}")
    folder.note("logseq/bak/pages/a/2024.md", "unseen")
    assert (await found(mw, "unseen div"), sorted(await found(mw, "seen"))) == ([], ["Seen", "Seen."])
    assert await found(mw, "time")


async def test_words_are_found_as_they_are_rendered(folder, mw):
    folder.note("a.md", "The re**index**ing job.", "A caf&eacute; by the river.")
    assert await found(mw, "reindexing") == ["- The re**index**ing job."]
    assert await found(mw, "café") == ["- A caf&eacute; by the river."]


async def test_mdx_is_read_and_mdc_where_it_is_named(folder, open_memory):
    folder.write("a.mdx", "import Tabs from 'kiln'\n\n- The kiln is hot.\n")
    folder.note(".cursor/rules/b.mdc", "Never open the kiln.")
    folder.note("c.mdc", "Another kiln.")
    memory = await open_memory(embedding__model="none", extra_paths=[".cursor/rules"])
    hits = {hit.path: hit for hit in await memory.search("kiln")}
    assert {path: hit.start_line for path, hit in hits.items()} == {"a.mdx": 3, ".cursor/rules/b.mdc": 1}
    with pytest.raises(StorageError, match="MDX"):
        await memory.forget(hits["a.mdx"].id)


async def test_a_sentence_with_a_link_is_evidence_but_no_relation(folder, mw):
    lines = [
        "Call [[Bob]]",
        "Meeting with [[Eve]]",
        "knows [[An]]",
        "Joined [[Acme]] (2020)",
        "Owns [[Rex]] <!-- mem id=a1 -->",
    ]
    folder.write("Dana.md", "".join(f"- {line}\n" for line in lines) + "\n## Relations\n- Manages [[Lan]]\n")
    folder.note("memory/entities/Kim.md", "Mentors [[Dana]]")
    folder.write("memweave.toml", 'layout = "tree"\n')
    relations = {link.relation for link in (await mw.graph()).relations}
    assert relations == {"knows", "joined", "owns", "manages", "mentors"}
    assert (await mw.search("Bob", explain=True))[0].explanation["graph"] > 0


def test_the_command_line_says_what_it_left_out(folder, mem):
    folder.write("memweave.toml", '[embedding]\nmodel = "none"\n')
    folder.write("Listing.md", "---\nagent: Dana Reyes\n---\n- The flat has a secret kiln.\n")
    said = mem("search", "kiln", "--json")
    assert (
        said.json() == [] and "1 note with `user` or `agent`" in said.stderr and "secret" not in said.stderr
    )
    assert "Not searched" not in mem("search", "kiln", "--user", "an").output
    assert "--agent 'Dana Reyes'" in mem("doctor", "Listing.md").stdout

    folder.write("Listing.md", "- The flat has a kiln.\n")
    folder.write("memory/users/an.md", "---\nuser: an\n---\n- A private kiln.\n")
    assert mem("search", "kiln").stderr.splitlines()[0].startswith("Not searched: 1 note outside memory/")
    assert 'layout = "tree"' in mem("doctor", "Listing.md", status=1).stdout
    folder.write("memweave.toml", 'layout = "memory"\n[embedding]\nmodel = "none"\n')
    assert mem("search", "kiln").stderr == ""


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("a.txt", "x", "only .md"),
        ("a.mdc", "x", "extra_paths"),
        (".trash/a.md", "x", ".trash is a hidden"),
        ("logseq/bak/a.md", "x", "backups"),
        ("drafts/a.md", "x", ".memweaveignore"),
        ("a.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01", "not indexed"),
        ("gone.md", None, "no such file"),
    ],
)
async def test_doctor_says_why_a_file_is_not_indexed(folder, mw, path, content, cause):
    folder.write(".memweaveignore", "drafts/\n")
    if content:
        folder.write(path, content)
    [finding] = await mw.doctor(path)
    assert finding.status == "error" and cause in finding.message


def test_a_numbered_list_is_remembered_without_its_numbers(folder, mem):
    batch = folder.write("list.txt", "1. Wedge the clay.\n2) Centre it.\n")
    stored = mem("remember", "--batch", batch, "--json", env={"MEMWEAVE_EMBEDDING_MODEL": "none"}).json()
    assert [memory["text"] for memory in stored] == ["Wedge the clay.", "Centre it."]
