import unicodedata

import pytest

from memweave import Entity
from memweave.core.names import DEFAULT_MODEL, MULTILINGUAL_MODEL
from memweave.learning.entities import Names
from memweave.learning.extract import Triple
from tests.support import texts

pytestmark = pytest.mark.usefixtures("each_backend")

NOTES = (
    "下季度的预算已经批准",
    "用Valkey做缓存",
    "明天上午开会讨论招聘",
    "Chúng tôi bán vé ở quầy.",
    "Cái bàn này bằng gỗ.",
    "Văn phòng mới ở Đà Nẵng.",
    "Hợp đồng đã bị huỷ.",
    unicodedata.normalize("NFD", "Khách hàng ở Việt Nam thích trả tiền mặt."),
    "来週の会議は東京で行います",
    "서울에서 고객을 만났습니다",
    "เราจะประชุมที่กรุงเทพพรุ่งนี้",
    "Мы перенесли серверы в Казань.",
    "Die Straße zum Büro ist gesperrt.",
    "बैठक दिल्ली में होगी",
)


async def test_each_script_is_searched_with_no_setting(folder, memory):
    folder.note("MEMORY.md", *NOTES)
    queries = {
        "预算": 0, "预算批准了吗？": 0, "valkey": 1, "缓存": 1, "ｖａｌｋｅｙ": 1,
        "bán": 3, "bàn": 4, "da nang": 5, "ĐÀ NẴNG": 5, "hủy": 6, "Việt": 7,
        "東京": 8, "서울": 9, "กรุงเทพ": 10, "сервер": 11, "strasse": 12, "buro": 12, "दिल्ली": 13,
    }  # fmt: skip
    firsts = {
        query: [hit.start_line - 1 for hit in await memory.search(query, max_results=1)] for query in queries
    }
    assert firsts == {query: [line] for query, line in queries.items()}


async def test_bare_term_finds_its_line_though_the_model_sees_no_likeness(folder, open_memory):
    folder.note("MEMORY.md", "Never deploy on Friday.", "发布前先备份数据库", "We use pnpm.")
    memory = await open_memory(embedding__model=MULTILINGUAL_MODEL)
    for query in ("备份", "備份"):
        assert texts(await memory.search(query)) == ["发布前先备份数据库"]


async def test_word_without_accents_finds_every_form(folder, memory):
    folder.note("MEMORY.md", *NOTES)
    assert set(texts(await memory.search("ban"))[:2]) == {NOTES[3], NOTES[4]}


@pytest.mark.parametrize("model", ["auto", DEFAULT_MODEL])
async def test_question_off_the_topic_finds_nothing(folder, open_memory, model):
    folder.note("MEMORY.md", *NOTES, "Khach hang khong thich cho doi lau.")
    memory = await open_memory(embedding__model=model)
    for query in (
        "恐龙为什么灭绝",
        "Khủng long tuyệt chủng vì sao?",
        "ai phat minh ra bong den",
        "photosynthesis in ferns",
    ):
        assert await memory.search(query) == []


async def test_other_words_and_other_languages_find_a_note(folder, memory):
    folder.note("MEMORY.md", *NOTES, "Dana is allergic to peanuts.", "Mỗi tối thứ Ba deploy lên staging.")
    queries = {
        "Which customers like to pay in cash?": 7, "Has next quarter's budget been approved?": 0,
        "哪些顾客喜欢付现金？": 7, "Trụ sở công ty nằm chỗ nào?": 5,
        "Ai bị dị ứng đậu phộng?": 14, "谁对花生过敏？": 14, "什么时候 deploy？": 15,
        "khi nao deploy len staging": 15,
    }  # fmt: skip
    firsts = {q: [hit.start_line - 1 for hit in await memory.search(q, max_results=1)] for q in queries}
    assert firsts == {query: [line] for query, line in queries.items()}


@pytest.mark.parametrize("order", [1, -1])
async def test_traditional_and_simplified_chinese_find_each_other(folder, keyword_memory, order):
    pairs = [
        ("數據庫的備份", "数据库的备份"),
        ("這裡的頭髮", "这里的头发"),
        ("衞生看著辦", "卫生看着办"),
        ("麵", "面"),
    ]
    written, asked = zip(*(pair[::order] for pair in pairs), strict=True)
    folder.note("MEMORY.md", *written)
    for note, query in zip(written, asked, strict=True):
        [hit] = await keyword_memory.search(query, max_results=1)
        assert hit.snippet == f"- {note}" and hit.score == (await keyword_memory.search(note))[0].score


async def test_names_that_only_look_alike_stay_two_people(open_memory):
    memory = await open_memory(embedding__model=MULTILINGUAL_MODEL)
    names = Names([], (None, None), (await memory._opened()).indexer.embedder, 0.85)
    people = Triple(Entity("Nguyễn Văn An"), "knows", Entity("Nguyễn Văn Bình"), False, False, None)
    assert await names.resolved(people) == people
