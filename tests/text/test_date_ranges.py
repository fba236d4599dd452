import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.text.date_ranges import read_timing
from tests.support import TODAY

PERIODS = {
    ("2026-06-16", "2026-06-16"): ["yesterday", "hôm qua", "hom qua", "昨天", "on Tuesday", "1 day ago"],
    ("2026-06-08", "2026-06-14"): ["last week", "tuần trước", "上周做了什么", "a week ago"],
    ("2026-06-01", "2026-06-07"): ["the week before last", "tuần trước nữa", "上上周"],
    ("2026-06-12", "2026-06-17"): ["since Friday", "kể từ thứ sáu", "周五以来"],
    ("2026-05-05", "2026-05-05"): ["5 May", "5 may", "on 5 may builds failed", "the 5 May launch"],
    ("2026-06-12", "2026-06-12"): ["last Friday", "thứ sáu tuần trước", "上周五"],
    ("2026-05-01", "2026-05-31"): [
        "in May",
        "May 2026",
        "last month",
        "tháng 5",
        "五月",
        "2026年5月",
        "2026-05",
    ],
    ("2025-11-01", "2025-11-30"): ["in November", "tháng 11 năm ngoái", "去年11月"],
    ("2026-04-10", "2026-04-10"): ["2026-04-10", "10 April", "April 10th, 2026", "ngày 10/4", "4月10日"],
    ("2026-06-14", "2026-06-17"): ["the past 3 days", "3 ngày qua", "最近三天"],
    ("2026-01-01", "2026-03-31"): ["Q1", "quý 1 2026", "last quarter", "quý trước", "上个季度"],
    ("2025-01-01", "2025-12-31"): ["in 2025", "last year", "năm ngoái", "去年", "in 2025 we moved"],
    ("2026-05-01", "2026-06-17"): ["since May", "五月以来"],
    ("2025-06-17", "2026-06-17"): ["over the last year", "in the last year", "the past year", "过去一年"],
    ("2026-04-01", "2026-06-17"): ["after March", "sau tháng 3", "三月之后"],
}
# In Japanese, Korean, Russian, German, French and Spanish.
TRANSLATED = {
    (
        "2026-06-16",
        "2026-06-16",
    ): "昨日のデプロイ; 어제 배포; деплой вчера; Deployment gestern; déploiement hier; ayer",
    ("2026-06-15", "2026-06-15"): "一昨日; 그저께; позавчера; vorgestern; avant-hier; anteayer",
    (
        "2026-06-08",
        "2026-06-14",
    ): "先週; 지난주에; на прошлой неделе; letzte Woche; la semaine dernière; semana pasada",
    (
        "2026-06-14",
        "2026-06-14",
    ): "3日前; 3일 전; три дня назад; vor drei Tagen; il y a 3 jours; hace tres días",
    ("2026-06-14", "2026-06-17"): (
        "過去3日間; 지난 3일; последние 3 дня; die letzten 3 Tage; les 3 derniers jours; los últimos 3 días"
    ),
    ("2026-03-01", "2026-03-31"): "3月に; 3월에; в марте; im März; en mars; en marzo",
    ("2026-04-10", "2026-04-10"): "4月10日; 4월 10일; 10 апреля; am 10.04.2026; le 10 avril; el 10 de abril",
    ("2026-04-01", "2026-06-17"): "3月より後; 3월 이후; после марта; nach März; après mars; después de marzo",
    (
        "2026-06-12",
        "2026-06-12",
    ): "先週の金曜日; 지난 금요일; в пятницу; am Freitag; vendredi dernier; viernes pasado",
}
for days, phrases in TRANSLATED.items():
    PERIODS.setdefault(days, []).extend(phrases.split("; "))


@pytest.mark.parametrize(("query", "days"), [(q, days) for days, queries in PERIODS.items() for q in queries])
def test_period_is_read(query, days):
    period = read_timing(query, TODAY).period
    assert (str(period.first), str(period.last)) == days


@pytest.mark.parametrize(
    "query",
    [
        "may I deploy",
        "June's laptop",
        "port 2024",
        "v2026-04-10.1",
        "03/04/2026",
        "31 February",
        "keys of 2048 bits",
        "in 2000 steps",
        "step 5 may fail",
        "this may break",
    ],
)
def test_lookalike_is_no_period(query):
    assert read_timing(query, TODAY).period is None


@pytest.mark.parametrize("query", ["the latest plan", "who owns it now?", "giá hiện tại", "最新的预算"])
def test_asking_for_the_present(query):
    assert read_timing(query, TODAY).asks in ("latest", "present")


@pytest.mark.parametrize(
    ("query", "asks"),
    [
        ("Where did Ann use to live?", "previous"),
        ("What was the limit before?", "previous"),
        ("my old address", "previous"),
        ("truoc day toi o dau", "previous"),
        ("我之前住在哪里？", "previous"),
        ("What was the original price?", "first"),
        ("最初的预算", "first"),
        ("Which tool is used to deploy?", None),
        ("What did we use to deploy the site?", None),
        ("run the tests before you push", None),
        ("提交之前要做什么？", None),
        ("anh Tùng ở đâu?", None),
    ],
)
def test_asking_for_earlier_times(query, asks):
    assert read_timing(query, TODAY).asks == asks


VERSIONS = {
    "latest": "最新の予算; 최신 예산; последний бюджет; das neueste Budget; le dernier plan; el último plan",
    "present": "今の住所; 지금 어디; где сейчас; wo jetzt; où maintenant; dónde ahora",
    "previous": "かつての住所; 예전 주소; где раньше; wo früher; où auparavant; ¿dónde vivía antes?",
    "first": "当初の計画; 원래 계획; изначально; ursprünglich; à l'origine; originalmente",
    None: "今後; 예산; самая большая; Was ist hier los?; the actual size; la mission sur Mars",
}


@pytest.mark.parametrize(("asks", "queries"), VERSIONS.items())
def test_version_is_asked_for_in_other_languages(asks, queries):
    found = {query: read_timing(query, TODAY) for query in queries.split("; ")}
    assert {query: (t.period, t.asks) for query, t in found.items()} == dict.fromkeys(found, (None, asks))


WORDS = "last past in on since before ago 0 3 31 999 2024 may feb week years "
WORDS += "thang ngay truoc 上周 月 年 前 日 q4 / - после мая 월 전 vor il y a hace 以降"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=6), st.sampled_from([" ", ""]), st.dates())
def test_any_phrase_on_any_day_gives_a_period_in_order(parts, gap, today):
    query = gap.join(parts)
    timing = read_timing(query, today)
    assert 0 <= timing.span[0] <= timing.span[1] <= len(query)
    assert timing.period is None or timing.period.first <= timing.period.last
