"""What kind of thing was said in a turn: a plan, an order of the moment, a statement or a correction."""

from __future__ import annotations

import itertools
import re

from memweave.text.tokenizer import is_function_word, words

_READ_CHARS = 2000  # what follows is a pasted text or a specification
_CUE_CHARS = 90  # further into a sentence, "never" or "instead" is part of a description
_ORDER_WORDS = 9  # an order with more content words describes its problem

_SENTENCE = re.compile(r"(?:[^.!?。！？\n]|[.!?](?=[^\s.!?]))+[.!?。！？]*")
_ASKING = ("?", "？")

_PLAN = re.compile(r"\bplan\b|kế hoạch|[计計][划劃畫]|方案", re.IGNORECASE)
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)
_STEP = re.compile(r"^\s{0,8}(?:#{1,6}|[-*]|\d+[.)]) ", re.MULTILINE)

_ROUTINE = re.compile(r"\A\s*/[\w:-]+(?=\s)|https?://\S+")
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# A line of a log, a terminal, a quotation or another talk.
_PASTED = re.compile(
    r"\s\s|[\t>$#\[{<|❯⏺⎿●│]|\d{2,4}[-/:]\d\d|\S+\.\w+:\d|[A-Z]{4,}\b[: ]|\w*(?:Error|Exception)\b"
    r"|(?i:user|assistant|human|ai|system|error|warning|fatal|traceback)\b[^:\n]{0,40}:|.*\bmore lines\b"
)
_INTRODUCES = re.compile(
    r"[:：]\s*$|(?:\b(?:this|these|following|here|log|output|error|transcript|says|said|wrote)\b|如下)"
    r"[^.:：]{0,40}[:：]",
    re.IGNORECASE,
)

# A statement has a subject or an auxiliary. An order has neither, or opens as a polite request does.
_STATES = re.compile(
    r"^(?:the|keep in mind|note)\b|\b(?:is|are|was|were|am|has|have|must|should|will|may|can't|isn't|doesn't"
    r"|it's|that's|we|i|our|my"
    r"|là|đã|phải|tôi|mình|chúng ta)\b|[是我叫]|必须|必須",
    re.IGNORECASE,
)
_REQUESTS = re.compile(
    r"\W*(?:(?:ok(?:ay)?|yes|yeah|no|now|then|and|also|great|so|cool)\W+)*"
    r"(?:please|let'?s|let us|(?:can|could|would|will|shall) (?:you|we)|i(?: want|'d like| would like| need)"
    r"|(?:you|we) (?:should|must|need|have to)|make sure|go ahead|hãy|vui lòng|làm ơn"
    r"|(?:add|change|check|commit|create|delete|deploy|fix|implement|merge|open|push|rebase|remove|run|update"
    r"|write|do|don't|try|use|tell|ignore)\b(?! (?:is|are|was|has|we|you|i)\b))\b|请|請|帮我|幫我|把",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"error|exception|\b(?:fail|crash|broke|bugs?\b|flaky|hang(?:s|ing)|lỗi|hỏng|thất bại)"
    r"|错误|錯誤|[报報][错錯]|失[败敗]|崩[溃潰]",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"\W*(?:what|why|where|when|which|who|how)\b|.*(?:什么|什麼|怎么|怎麼|为何)", re.IGNORECASE
)
_CORRECTS = re.compile(
    r"^\W*(?:no|nope|wait|stop|wrong|actually|careful|không|sai|khoan|đừng)\b|^(?:不[对對是]|[错錯]了|等等)"
    r"|\b(?:never|always|instead|rather than|from now on|next time|in future|remember (?:to|that)|prefer"
    r"|(?<!\bi )(?<!\bthey )(?:don'?t|do not)(?! (?:know|see|think|have|understand|worry|you|we|i)\b)"
    r"|not (?:correct|right|what i)|incorrect|(?:is|that's|you're|are) wrong|i (?:told|asked) you|i said"
    r"|should(?:n'?t| not)|you should have|why did you|you forgot|let'?s not|make sure"
    r"|đừng|luôn|từ giờ|từ nay|lần sau|thay vì|sai rồi|không (?:phải|được|đúng))\b"
    r"|不要|别再|別再|以后|以後|下次|总是|一律|而不是|[记記]住|我[说說][过過了]",
    re.IGNORECASE,
)

_CLOSE = re.compile(r"(?<=[.!?。！？])(?<!\b\d\.) +")
_MARKUP = re.compile(r"\*\*|^#{1,6} ", re.MULTILINE)
_STATUS_CHARS = 100  # a longer sentence says more than that
_STATUS = re.compile(
    r"^\W*(?:(?:all )?done|perfect|great|excellent|good \w+)\W*$"
    r"|^(?:now )?(?:let me|i'll now|ready (?:for|to))\b"
    r"|^\W*(?:(?:all|the|and|now|unit|integration|\d+|tests?|lint\w*|ci|checks|builds?|is|are|should)\W+)+"
    r"(?:pass|green|clean)|\bcommits? (?:ahead|behind)\b|\bright now\b|^here's (?:a|the) summary\b",
    re.IGNORECASE,
)


def is_plan(text: str) -> bool:
    """Whether a text calls itself a plan, and has the parts of one."""
    titles = " ".join([text[:200], *_HEADING.findall(text, 0, _READ_CHARS)])
    return _PLAN.search(titles) is not None and len(_STEP.findall(text, 0, 10 * _READ_CHARS)) >= 3


def is_order(prompt: str) -> bool:
    """Whether it only says what to do now, as "push it" does. That is as true of many earlier prompts."""
    if sum(not is_function_word(word) for word in words(prompt[:_READ_CHARS])) > _ORDER_WORDS:
        return False
    described = (sentence for sentence in sentences(prompt) if not _REQUESTS.match(sentence))
    return not any(tells_of_trouble(one) or is_question(one) or _states(one) for one in described)


def subject_of(prompt: str) -> str:
    """Without a leading slash command and without addresses, which many unrelated prompts have in common."""
    return _ROUTINE.sub(" ", prompt).strip()


def tells_of_trouble(prompt: str) -> bool:
    return _TROUBLE.search(prompt, 0, _READ_CHARS) is not None


def is_question(sentence: str) -> bool:
    return (sentence.endswith(_ASKING) or bool(_ASKS.match(sentence))) and not _REQUESTS.match(sentence)


def statements(prompt: str) -> list[str]:
    """The sentences in which the user tells something, without orders, questions and pasted text."""
    return [sentence for sentence in sentences(_own_words(prompt)) if _states(sentence)]


def corrections(prompt: str) -> list[str]:
    """The sentences in which the user objects, or says how things are to be done from now on."""
    cues = ((sentence, _CORRECTS.search(sentence)) for sentence in sentences(_own_words(prompt)))
    return [sentence for sentence, cue in cues if cue and cue.start() <= _CUE_CHARS]


def conclusion(answer: str) -> str:
    """An answer without its questions, its offers and its news of the moment, which are over."""
    lines = (_CLOSE.split(line) for line in _MARKUP.sub("", answer).splitlines())
    kept = (" ".join(piece for piece in pieces if not _is_passing(piece)).rstrip() for pieces in lines)
    return "\n".join(line for line in kept if any(map(str.isalpha, line)))


def _is_passing(sentence: str) -> bool:
    return sentence.endswith(_ASKING) or (len(sentence) < _STATUS_CHARS and bool(_STATUS.search(sentence)))


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text[:_READ_CHARS]) if sentence.strip()]


def _states(sentence: str) -> bool:
    return bool(_STATES.search(sentence)) and not (sentence.endswith(_ASKING) or _REQUESTS.match(sentence))


def _own_words(prompt: str) -> str:
    """The lines before the first pasted one, since nothing shows where an unfenced paste ends."""
    lines = [] if is_plan(prompt) else _FENCED.sub("", prompt[:_READ_CHARS]).splitlines()
    own: list[str] = []
    for line in itertools.takewhile(lambda line: not _PASTED.match(line), lines):
        if lead := _INTRODUCES.search(line):
            return "\n".join([*own, *sentences(line[: lead.end()])[:-1]])
        own.append(line)
    return "\n".join(own)
