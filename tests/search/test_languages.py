import unicodedata

import pytest

from tests.support import SOFTWARE_NOTES, texts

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


async def test_word_without_accents_finds_every_form(folder, memory):
    folder.note("MEMORY.md", *NOTES)
    assert set(texts(await memory.search("ban"))[:2]) == {NOTES[3], NOTES[4]}


@pytest.mark.parametrize("query", ["恐龙为什么灭绝", "cách nấu bún chả"])
async def test_model_adds_no_noise_in_a_language_that_it_cannot_read(folder, memory, query):
    folder.note("MEMORY.md", *NOTES)
    assert await memory.search(query) == []


@pytest.mark.parametrize(("notes", "advised"), [(NOTES, True), ((*SOFTWARE_NOTES * 2, NOTES[0]), False)])
async def test_doctor_suggests_a_multilingual_model_for_much_foreign_text(folder, memory, notes, advised):
    folder.note("MEMORY.md", *notes)
    assert any("multilingual" in finding.message for finding in await memory.doctor()) == advised


@pytest.mark.extra
async def test_multilingual_model_answers_english_from_other_languages(folder, open_memory):
    folder.note("MEMORY.md", *NOTES)
    memory = await open_memory(embedding__model="paraphrase-multilingual-MiniLM-L12-v2")
    assert texts(await memory.search("Which customers like to pay in cash?"))[0] == NOTES[7]
    assert texts(await memory.search("Has next quarter's budget been approved?"))[0] == NOTES[0]
    assert await memory.search("photosynthesis in ferns") == []
    findings = {finding.check: finding.status for finding in await memory.doctor()}
    assert findings["model"] == "ok" and "language" not in findings
