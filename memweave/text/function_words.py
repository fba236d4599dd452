"""Words that carry grammar and no topic. They are indexed, but weigh little in a query."""

from __future__ import annotations

from memweave.text.words import Word

_ENGLISH = """
a about after again all also am an and any are aren't as at be because been before being both but by can
can't could did didn't do does doesn't doing don't during each for from had has have having he her here hers
him his how i if in into is isn't it its just may me might more most must my no nor not of off on or other
our ours out over shall she should so some such than that the their theirs them then there these they this
those through to too under until up us very was wasn't we were what when where whether which while who whom
whose why will with won't would you your yours many much ever
"""
_VIETNAMESE = """
ai bao bởi bị cho chúng chưa các cái còn có cũng của do gì hay hoặc họ khi không là lại mà mình một nhiêu nhé
như nhưng những nào này nên nó nếu ra rất rồi sao sẽ ta thì thế trong trên tôi tại từ vào và vì vậy về với
đang đâu đã đó được đến để ở mấy
"""
_CHINESE_CHARACTERS = frozenset(
    "的了是吗呢吧啊呀什么麼哪谁誰怎我你您他她它们們这這那在和与與或被把也都就很个個"
)
_CHINESE_PAIRS = frozenset(
    ["多少", "如何", "为何", "為何", "何时", "何時", "何处", "为什", "为甚", "时候", "是否"]
)
ENGLISH = frozenset(_ENGLISH.split())
_SPACED = ENGLISH.union(_VIETNAMESE.split())


def is_function_word(word: Word) -> bool:
    written = word.written.casefold()
    if word.kind == "pair":
        return written in _CHINESE_PAIRS or not _CHINESE_CHARACTERS.isdisjoint(written)
    return written in _SPACED or written in _CHINESE_CHARACTERS or written.partition("'")[0] in _SPACED
