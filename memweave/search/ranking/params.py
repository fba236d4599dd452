"""Every tuned number of the ranking. docs/ranking.md says how they fit together.

Strengths and bonuses are in units of cosine. They were fitted to the benchmark's tuning sets, then rounded.
"""

# Keywords
BM25_K1 = 1.2  # as in FTS5
BM25_B = 0.3  # a long line is more often a full answer than a wordy one
CONTEXT_TERM = 0.6  # a word in a heading or file name, against one in the line
FUNCTION_WORD = 0.1  # grammar breaks ties between lines and nothing more
TIME_WORD = 0.3  # "May" may be in the note's text, but is more often in its date
IDENTIFIER = 2.0  # whoever types OPS-0712 wants that very one, and a model cannot tell it from OPS-0713
CHARACTER_PAIR = 0.6  # overlapping pairs count each character twice
LOOSE_MATCH = 0.6  # other accents, or an identifier's parts, against the exact form
PHRASE = 0.4  # two words of the query side by side, against one more word
MAX_QUERY_TERMS = 64  # the rarest are looked up

# Candidates
CANDIDATES_PER_RESULT = 4  # by keyword, and as many by vector
MIN_CANDIDATES = 50  # from each side, however few results are asked for
MIN_EXPANDED = 15  # the best candidates, whose neighbours become candidates too

# A line's own strength
ASKING = 0.3  # the share of a query's likeness to any question that is taken off
VAGUENESS = 0.3  # of that likeness, added to every cosine: a vague query is far from its answer too
LEAST_TOPIC = 0.05  # of a vector, so that a text with no topic at all is not divided by zero
KEYWORD_WEIGHT = 0.44  # beside a similarity
KEYWORD_KNEE = 0.6  # below this, a few shared words are more likely chance than an answer
ACROSS_LANGUAGES = 0.025  # added to the similarity of a line in another language, which models rate lower
KEYWORDS_ALONE = 0.7  # where there is no similarity to believe
NOISE = 0.075  # the best strength that chance gives among one line...
NOISE_GROWTH = 0.07  # ...and what it gains with the root of their number's logarithm, as a maximum does
FEWEST_LINES = 10  # fewer count as this many
VIETNAMESE_GROWTH = 1.4  # factor on that: unrelated Vietnamese sentences scatter more widely
SCORE_AT_NOISE = 0.35  # the default min_score

# Requests, such as "plan my dinner". What bears on one resembles it less than an answer does.
REQUEST_NOISE = 0.64  # factor on the noise level
REQUEST_ASKING = 0.8  # in place of ASKING
REQUEST = 0.15  # added to every line that matches at all, once one of them beats chance
REQUEST_LEAST = 0.3  # of that, for any other line: enough to fill a context, where the reader may see a link
FEEDBACK = 0.25  # of a line's likeness to the best few...
FEEDBACK_LINES = 5  # ...which are this many

# Surroundings. The first six apply in talk between people, and are scaled by UNRELATED_LINES elsewhere.
NEARBY_WORDS = 0.38  # query words that the line lacks and its neighbours hold
NEARBY = {-1: 1.0, -2: 0.7, 1: 0.7, 2: 0.5}  # how much of that each neighbour passes on
AFTER_QUESTION = 0.27  # of the strength of a question just before
NEXT_LINE = 0.3  # of the meaning of the line after, which often names what this one only points at
IS_QUESTION = 0.15  # a question is seldom the answer
UNRELATED_LINES = 0.35  # bullets in a list need not share a topic
FILE_BEST = 0.2  # in talk between people only: the pull toward the file's best line
ANSWERABLE = (0.8, 1.2)  # of the noise level: as the best line rises through this, context begins to count
OWN_EVIDENCE = 0.25  # of the noise level: a line below it gains less from its context
OWN_EVIDENCE_IN_TALK = 0.05  # a reply often shares little with the question
SPEAKER = 0.45  # the query names who said the line

# The graph
NAMED_RELATION = 1.15  # of the noise level: the least that a named entity's relation gets, found by an alias
LINKED = 0.06  # a relation of a named entity, or of one next to it
MOST_RELATIONS = 25  # from and to the entities of each step
NAME_WORDS = 6  # the longest name that a query is searched for, in words or pairs of characters
NAMING_WORDS = 60  # how far into the query that search goes

# Time
TELLS_TIME = 0.3  # the query asks when, and the line has a word of time
PERIOD = 0.45  # the note is from the period that the query names
AFTER_PERIOD = 0.75  # of that, for a note from just after: events are written down late
AFTER_PERIOD_DAYS = 7.0  # which halves in this many days
FADE_DAYS = 30.0  # the age at which half of the fading is done
FADE = 0.04  # the most strength that age takes, so it settles near-ties only

OUTDATED = 0.85  # factor on an ended relation or a replaced fact, unless the query names a time
OUTDATED_ASKED = 1.5  # the same where it asks about earlier times

# Talk with an assistant: factors on a line's strength
ASSISTANT = 0.5  # unless the query asks what it said
ASSISTANT_ON_REQUEST = 0.3  # its earlier replies resemble a new request, and say nothing about the user
USER_ASKING = 0.7  # a user's question says little about the user
USER_STATING = 1.15
ASSISTANT_CANDIDATES = 2  # times as many are fetched, since its lines take most places

# Certainty
ON_TOPIC = 0.5  # the share of its lead over the threshold that a hit keeps if it is only on the topic
ANSWERING_MEANING = (0.55, 0.59)  # it regains the rest between these cosines...
ANSWERING_WORDS = (0.65, 0.8)  # ...or between these shares of the query's words

# Versions of one fact. The evidence is the similarity of two notes without their subject, plus these.
UPDATE_WORD = 0.15  # both hold a word of the query; a note that is alike by chance holds none
UPDATE_WORDS = 0.25  # times the share of those words; little, since other notes on the subject hold them too
UPDATE_FOCUS = 0.35  # it names the kind of thing that is asked for, so it answers in whatever words
UPDATE_VALUE = 0.05  # it gives another name, day or number of the kind that the hit gives, as many notes do
UPDATE_NO_VALUE = 0.4  # taken off if it gives none, since it then speaks of another side of the subject
UPDATE_OLD_VALUE = 0.3  # it mentions the hit's value, as a note does that reports a change
UPDATE_CHANGE = 0.15  # one of them has a word of change; little, since look-alikes often have one too
UPDATE_QUALIFIER = 0.2  # taken off if it qualifies an asked word otherwise, which may be only a synonym
UPDATE_HIT = 0.25  # it is a hit by itself, and "latest", unlike "now", asks for the newest such note
UPDATE_HIT_SCORE = 0.35  # the score that makes it one
UPDATE_RIVAL = 1.75  # times the lead of another earlier note that it is nearer to, and more likely updates...
UPDATE_RIVAL_MOST = 0.3  # ...but no more than this is taken off, since that note may only lead up to it
SAME_FACT = 0.5  # the evidence at which dates decide the order, if the query asks about time
SAME_FACT_MARGIN = 0.15  # and how far it may lie below that of the clearest version
SAME_FACT_UNASKED = 0.6  # the same if it does not
LATER_EVIDENCE = 0.1  # less is enough for one note under the first hit, where it displaces nothing...
LATER_LIKENESS = 0.2  # ...but two that open with one subject must be this alike without it
UPDATES_NEAR = (10, 50)  # notes fetched near the best hit: for any query, and for one about time
UPDATES_READ = (20, 400)  # the same for the notes whose words are compared with a hit's, which takes time
UPDATES_WEIGHED = 4  # of those, since each is embedded again without its subject
LOWER_WEIGHED = 1  # the same under a hit that is not the first
UPDATE_ROUNDS = 4  # the most searches for a newer or older version; each leaves about a fiftieth of them

# Notes that may update one another. These only nominate: the reader decides.
WORDS_AS_COSINE = 0.75  # a power: two wordings of one fact share fewer words than their cosine would be
LATER_NOTES = 3  # under one hit; more would bury it
LATER_UNDER = 3  # the hits that get later notes; each costs a comparison with all candidates
RELATED_SCORE = 0.1  # the least score of a memory that `remember` calls related
MOST_RELATED = 5
SELF_CONTAINED = 4  # terms; a shorter line, such as "Port 443", means what its heading and file say
REPEAT_SIMILARITY = 0.9  # not enough alone: "100 a minute" and "200 a minute" may be closer than this

# The search for conflicts
CONFLICT_SIMILARITY = 0.17
CONFLICT_CHUNKS = 20_000  # are compared, the newest first
CONFLICT_LATER = 2_000  # of those, how many are tried as the later of a pair
CONFLICT_EARLIER = 6  # earlier memories, for each later one
CONFLICT_SHORTLIST = 30
CONFLICT_COMMON_TERM = 500  # a word on more lines than this says little about any two of them

# The share of a forgotten memory's words that makes a turn of a chat a restatement of it
RESTATES_LOOSELY = 0.5  # for what is shown unasked, where a miss costs little
RESTATES_CLOSELY = 0.8  # for a search that someone has asked for

# A context
PAIRED_HITS = 20  # the first hits, whose chats are read for their questions and answers
CONTEXT_SCORE = 0.02  # once a hit passes the threshold, a context fills its budget down to this
CONTEXT_LATER_UNDER = 2  # the hits that keep all later notes; further down, other hits are worth more

# What hooks show unasked. These were fitted to real coding sessions; see docs/benchmarks.md.
UNSEEN_LINES = 300  # added to a workspace's, so that a word is not common for standing in two lines of five
UNSEEN_SESSIONS = 50  # the same for files
UNSAID_WEIGHT = 0.5  # added to a prompt's words, so that two of them are no perfect match
USUAL_LINES = 200  # whose vectors give the middle of a workspace...
BACKGROUND_LINES = 5  # ...in which each background sentence counts as this many
# Memories. The evidence is in log odds, and 0 is enough.
PUSH_PRIOR, PUSH_CROWDED = 5.0, 0.25  # taken off: always, and in a large workspace
PUSH_MEANING = 7.7
PUSH_EARLIER = 0.35  # of that, for the session's last turns in place of the prompt
PUSH_WORDS = 7.5  # for the cosine of the words...
PUSH_WEIGHT = 1.6  # ...and for their weight...
MOST_WEIGHT = 4.0  # ...up to this, since two long texts share many by chance
PUSH_WORDS_ALONE = 18.0  # where there is no vector to believe
PUSH_FILE = 1.1  # the memory applies to a file that the session has touched or the prompt names
ASKED_WEIGHT = 0.8  # of words that are evidence enough if they are most of the prompt
PUSHED_ON_PROMPT, PUSHED_ON_QUESTION = 2, 3
LATER_SHARE = 0.25  # of a memory's words, in a later note that is shown with it
LEAD_SHARE = 0.2  # of the last prompt's evidence, at a tool call
FILE_RARITY, FILE_PRIOR = 2.8, 1.8
COMMAND_WORDS, COMMAND_PRIOR = 2.0, 1.7
CROWDED_LINES = (100, 2000)  # between these sizes, a file or a command comes to need 1 more
ERROR_SHARE = 0.6  # of an error's words, by their weight
ERROR_WEIGHT = 0.6  # of the shared words, since "unknown" and "unused" are in many memories
TOOL_CANDIDATES = 20
BRIEFED_LESSONS = 15
LESSON_USED = 0.25  # the similarity to a prompt at which a lesson had to do with its session
LESSON_AGE = 30  # so many newer lessons halve its worth
# Past talk. The evidence is the sum of the cosines of meaning and of words.
TALK_EVIDENCE = 0.68  # for a session's first prompt...
TALK_UNDER_WAY = 0.14  # ...and what a later one needs on top, since it leans on what the agent knows
TALK_WEIGHT = 0.06  # for the weight of the shared words
TALK_LEAST_COSINE, TALK_LEAST_WEIGHT = 0.09, 1.4  # of the words
TALK_SAME_TROUBLE = 1.2  # the evidence with which a few words are enough, if they tell of a failure...
TALK_ANSWER = 0.55  # ...or the share of a question's words, in a turn that tells something
TALK_CANDIDATES = 25
TALKS_TRIED = 2  # the best may have ended with nothing to tell
TALK_SEQUEL = 0.25  # the cosine of words between the end of a talk and a later one that goes on with it
TALK_TIE = 0.1  # of evidence; within this of the best, a later talk counts as going on too
TALK_EXCHANGES = 12  # that are followed from there
TALK_TOPIC = 0.25  # the similarity that keeps one of them...
TALK_ASIDES = 3  # ...and how many others in a row do not end the talk
SAME_CORRECTION = 0.45  # the cosine of two corrections' words

# Importance
IMPORTANCE = 0.3  # from 0 to 1 it spans this share of a line's strength: it reorders good matches only
CHAT = 0.75  # factor on a captured turn: it outweighs USER_STATING, so a reviewed line of equal worth leads
EPISODE_FRESH_DAYS = 7  # after which an episodic memory's importance halves...
EPISODE_HALF_LIFE_DAYS = 90.0  # ...in this many days

# Reranking
MMR_PLACES = 100  # each position costs a pass over all hits, and variety matters only near the top
RERANKED = 40  # the best hits that the cross-encoder reads
RERANK_PREVIOUS_CHARS = 200  # the end of the turn before, to which a short reply refers
RERANK_WEIGHT = 0.08  # noise levels for each unit of the cross-encoder's logit...
RERANK_FLOOR = -10.0  # ...above what it gives to unrelated text
