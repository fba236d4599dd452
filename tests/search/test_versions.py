"""Which version of a changed fact comes first, with all defaults and the real models."""

import itertools
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memweave.integrations.tools import MemoryTools
from tests.support import TODAY, texts

pytestmark = pytest.mark.usefixtures("each_backend")
CASES = tomllib.loads(Path(__file__).with_name("updates.toml").read_text(encoding="utf-8"))
OLD_JOB, NEW_JOB = "I work at FPT", "I have joined Viettel"
# Each language's chores are all the ways to choose one part from each of its lists.
CHORES = {
    "en": (
        "Tom, Priya, Noor, Felix, Greta, Hugo",
        " repaired, cleaned, borrowed, returned, ordered, photographed",
        " the ladder., the printer., a tent., the van., some chairs., the projector., a kettle.",
    ),
    "vi": (
        "Tuấn, Hà, Dũng, Linh, Quân, Thảo",
        " sửa, lau, mượn, trả, đặt mua, chụp ảnh",
        " cái thang., máy chiếu., cái lều., xe tải., mấy cái ghế., tủ lạnh., ấm nước.",
    ),
    "zh": (
        "陈明,周芳,吴刚,郑丽,孙浩,马兰",
        "修好了,擦了,借了,还了,订了,拍了",
        "梯子。,打印机。,帐篷。,货车。,椅子。,投影仪。,水壶。",
    ),
}


def each(kind):
    miss = pytest.mark.xfail(reason="the two notes share no word, and the model finds them little alike")
    return pytest.mark.parametrize(
        "case", [pytest.param(c, id=c["asked"], marks=[miss] if "missed" in c else []) for c in CASES[kind]]
    )


def write_chores(folder, like):
    """252 notes in the language of `like`, over 126 days."""
    language = "en" if like.isascii() else "zh" if max(like) > "\u4e00" else "vi"
    chores = ["".join(p).strip() for p in itertools.product(*(part.split(",") for part in CHORES[language]))]
    for day in range(126):
        folder.log(day + 1, *chores[day::126])


@each("changed")
@pytest.mark.parametrize("is_crowded", [False, True])
async def test_question_about_the_latest_gets_the_newest_note_and_then_the_older(
    folder, memory, case, is_crowded
):
    folder.log(150, case["old"])
    folder.log(0, case["new"], case["other"])
    if is_crowded:
        write_chores(folder, case["old"])
        await memory.index()
    hits = await memory.search(case["asked"], as_of=TODAY)
    assert texts(hits)[:2] == [case["new"], case["old"]]
    assert case["other"] not in texts([*hits[0].later, *hits[1].later])
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("case", CASES["changed"][:3], ids=["en", "vi", "zh"])
async def test_book_club_remembered_within_seconds_has_no_cake(memory, case):
    for note in ("old", "new", "other"):
        await memory.remember(case[note])
    assert texts(await memory.search(case["asked"])) == [case["new"], case["old"]]
    block = await memory.context(case["asked"])
    assert block.index(case["new"]) < block.index(case["old"])
    assert case["other"] not in block


@each("restated")
async def test_restated_fact_comes_first_unasked(memory, case):
    await memory.remember_many([case["old"], case["new"]])
    assert texts(await memory.search(case["asked"])) == [case["new"], case["old"]]


@each("unchanged")
async def test_look_alike_leaves_the_fact_first_and_is_no_later_note(folder, memory, case):
    folder.log(150, case["old"])
    folder.log(0, case["new"])
    for asked in (case["asked"], case["latest"]):
        hit = (await memory.search(asked, as_of=TODAY))[0]
        assert texts([hit, *hit.later]) == [case["old"]]


@pytest.mark.parametrize(
    ("old", "new", "queries"),
    [
        ("Ann is vegetarian", "Ann lives in Lyon", ["Ann", "Is Ann vegetarian?", "vegetarian"]),
        ("An ăn chay.", "An sống ở Lyon.", ["An có ăn chay không?", "ăn chay"]),
        ("小安吃素。", "小安住在里昂。", ["小安", "小安吃素吗？"]),
    ],
)
async def test_shared_name_or_heading_makes_no_later_note(folder, memory, old, new, queries):
    for day, note in (("2026-01-10", old), ("2026-05-10", new)):
        folder.write(f"memory/{day}.md", f"# Friends from the sailing club\n- {note}\n")
    for query in queries:
        assert {hit.later for hit in await memory.search(query)} == {()}


async def test_turn_is_no_later_note_of_a_turn(folder, memory):
    for age, hour in ((30, 9), (2, 10)):
        folder.log(age, f"Ann: The ferry leaves at {hour}:00.", "Bo: Good.", "Ann: See you.", "Bo: Bye.")
    assert {hit.later for hit in await memory.search("When does the ferry leave?")} == {()}


@pytest.mark.parametrize(("is_replaced", "status"), [(False, "past"), (True, "replaced")])
async def test_job_now_and_before_in_every_output(memory, mem, is_replaced, status):
    old, new = [await memory.remember(text) for text in (OLD_JOB, NEW_JOB)]
    if is_replaced:
        await memory.resolve(old.id, new.id, replace=True)
    assert (await memory.search("Where do I work now?"))[0].id == new.id
    asked = "Where did I use to work?"
    assert [(hit.id, hit.status) for hit in await memory.search(asked)] == [
        (old.id, status),
        (new.id, "active"),
    ]
    assert f"Relevant:\n- [{status}] {OLD_JOB}" in await memory.context(asked)
    assert (await MemoryTools(memory).call("memory_search", {"query": asked}))["results"][0][
        "status"
    ] == status
    with ThreadPoolExecutor(1) as thread:  # the command starts an event loop of its own
        head, line, *_ = thread.submit(mem, "search", asked).result().stdout.splitlines()
    assert status in head and OLD_JOB in line


@pytest.mark.parametrize(
    ("old", "new", "queries"),
    [
        (OLD_JOB, NEW_JOB, ["where I used to work", "Where did I work before Viettel?", "my previous job"]),
        ("Tôi làm việc ở FPT.", "Tôi đã vào làm cho Viettel.", ["Trước đây tôi làm việc ở đâu?"]),
        ("我在华为工作。", "我已经入职腾讯了。", ["我以前在哪里工作？"]),
    ],
)
async def test_question_about_earlier_times_gets_the_earlier_fact(memory, old, new, queries):
    ids = [(await memory.remember(text)).id for text in (old, new)]
    for status in ("past", "replaced"):
        for query in queries:
            hit = (await memory.search(query))[0]
            assert (hit.id, hit.status) == (ids[0], status), query
        await memory.resolve(*ids, replace=True)


async def test_first_previous_and_latest_among_many_versions(folder, memory):
    for age in range(2, 202):
        folder.log(age, f"The rain gauge shows {age * 37 % 211} mm.")
    await memory.index()
    ages = {
        "What does the rain gauge show now?": 2,
        "What did the rain gauge show previously?": 3,
        "What did the rain gauge show originally?": 201,
    }
    assert {q: (TODAY - (await memory.search(q, as_of=TODAY))[0].date).days for q in ages} == ages


async def test_named_period_no_decay_and_a_decision_each_keep_the_old_fact_first(memory):
    old = await memory.remember("The upload limit is 10 MB.", at="2026-01-05")
    new = await memory.remember("The limit for an upload is 100 MB.", at="2026-03-05")
    asked = "The upload limit is what?"
    assert (await memory.search(asked))[0].id == new.id
    assert (await memory.search(f"{asked} In January 2026"))[0].id == old.id
    assert (await memory.search(asked, as_of="2026-02-01"))[0].id == old.id
    assert (await memory.search(asked, decay=False))[0].id == old.id
    await memory.resolve(old.id, new.id, replace=False)
    assert (await memory.search(asked))[0].id == old.id


async def test_news_is_the_newest_note_on_the_subject(folder, memory):
    folder.log(40, "The warehouse move is planned for 3 May.")
    folder.log(3, "A dispute over the lease is blocking the warehouse move.")
    folder.log(1, "The coffee machine is fixed.")
    hits = await memory.search("What is the latest on the warehouse move?", as_of=TODAY)
    assert [(TODAY - hit.date).days for hit in hits] == [3, 40]
