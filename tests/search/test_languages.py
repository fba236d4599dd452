import tomllib
import unicodedata
from pathlib import Path

import pytest

from memweave import Entity
from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL
from memweave.learning.entities import Names
from memweave.learning.extract import Triple
from tests.support import SOFTWARE_NOTES, TODAY, texts

pytestmark = pytest.mark.usefixtures("each_backend")

EVERYDAY = tomllib.loads(Path(__file__).with_name("everyday.toml").read_text("utf-8"))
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


async def test_bare_term_finds_its_line(folder, memory):
    folder.note("MEMORY.md", "Never deploy on Friday.", "发布前先备份数据库", "We use pnpm.")
    for query in ("备份", "備份"):
        assert texts(await memory.search(query))[0] == "发布前先备份数据库"


async def test_word_without_accents_finds_every_form(folder, memory):
    folder.note("MEMORY.md", *NOTES)
    assert set(texts(await memory.search("ban"))[:2]) == {NOTES[3], NOTES[4]}


@pytest.mark.parametrize("model", [DEFAULT_MODEL, MINILM_MODEL])
async def test_question_off_the_topic_finds_nothing(folder, open_memory, model):
    folder.note("MEMORY.md", *NOTES)
    memory = await open_memory(embedding__model=model)
    for query in (
        "恐龙为什么灭绝",
        "Khủng long tuyệt chủng vì sao?",
        "photosynthesis in ferns",
    ):
        assert await memory.search(query) == []


async def test_other_words_and_other_languages_find_a_note(folder, memory):
    folder.note("MEMORY.md", *NOTES, "Dana is allergic to peanuts.", "Mỗi tối thứ Ba deploy lên staging.")
    queries = {
        "Which customers like to pay in cash?": 7, "Has next quarter's budget been approved?": 0,
        "哪些顾客喜欢付现金？": 7, "Where is the new office?": 5,
        "Dana không ăn được gì?": 14, "Dana 对什么过敏？": 14, "什么时候 deploy？": 15,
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


async def test_names_that_only_look_alike_stay_two_people(memory):
    names = Names([], (None, None), (await memory._opened()).indexer.embedder, 0.85)
    people = Triple(Entity("Nguyễn Văn An"), "knows", Entity("Nguyễn Văn Bình"), False, False, None)
    assert await names.resolved(people) == people


@pytest.mark.parametrize("language", EVERYDAY)
async def test_request_for_dinner_brings_the_diet(memory, language):
    said = EVERYDAY[language]
    diet, meeting = said["facts"][:2]
    await memory.remember_many(said["facts"])
    for request in said["dinner"]:
        assert diet in await memory.context(request), request
        assert all(hit.score < 0.7 for hit in await memory.search(request) if meeting in hit.snippet)


async def test_allergy_is_found_by_the_foods_that_it_rules_out(folder, memory):
    folder.note("MEMORY.md", *EVERYDAY["vi"]["facts"])
    assert "Linh bị dị ứng hải sản." in texts(await memory.search(EVERYDAY["vi"]["allergy"]))


@pytest.mark.parametrize(
    ("notes", "question", "answer"),
    [
        (EVERYDAY["vi"]["facts"][:5], "Đứa bé đi học ở đâu?", 3),
        (EVERYDAY["en"]["facts"], "Phương tiện nào cần bảo dưỡng?", 6),
        (
            [*EVERYDAY["zh"]["facts"], *(f"Ticket {n} was closed." for n in range(1000))],
            "宠物害怕什么？",
            9,
        ),
    ],
    ids=["five Vietnamese notes", "Vietnamese over English", "ten Chinese among 1,000 English"],
)
@pytest.mark.slow
async def test_meaning_is_found_whatever_the_mix_of_languages(folder, memory, notes, question, answer):
    folder.note("MEMORY.md", *notes)
    await memory.index()
    assert texts(await memory.search(question))[0] == notes[answer]


async def test_korean_word_is_found_without_its_particle(folder, keyword_memory):
    folder.note("MEMORY.md", "예산 승인이 끝났다", "서울에서 고객을 만났습니다")
    assert texts(await keyword_memory.search("예산에서")) == ["예산 승인이 끝났다"]


@pytest.mark.parametrize(
    ("query", "note"),
    [
        ("деплой вчера", "Деплой прошёл на сервере {}."),
        ("어제 배포", "서버 {} 배포 완료"),
        ("Deployment gestern", "Das Deployment lief auf Server {}."),
        ("昨日のデプロイ", "サーバー{}のデプロイが終わった"),
        ("déploiement hier", "Le déploiement a réussi sur le serveur {}."),
        ("despliegue de ayer", "El despliegue terminó en el servidor {}."),
    ],
)
async def test_yesterday_is_understood(folder, memory, query, note):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, *NOTES[:6])
    for days in (0, 1, 2, 9):
        folder.log(days, note.format(days))
    assert texts(await memory.search(query, as_of=TODAY))[0] == note.format(1)
