"""English forms that a stemmer cannot trace to their word: notes say "bought", questions say "buy"."""

# Forms that are also common words of their own (left, saw, found, rose) are left out.
_FORMS = """
become became; begin began begun; break broke broken; bring brought; build built; buy bought; catch caught;
choose chose chosen; come came; deal dealt; draw drew drawn; drink drank drunk; drive drove driven;
eat ate eaten; fall fell fallen; feed fed; feel felt; fight fought; fly flew flown; forget forgot forgotten;
freeze froze frozen; get got gotten; give gave given; go went gone goes; grow grew grown; hear heard;
hide hid hidden; hold held; keep kept; know knew known; lead led; lend lent; lose lost; make made; mean meant;
meet met; pay paid; ride rode ridden; run ran; say said; see seen; seek sought; sell sold; send sent;
show shown; sing sang; sit sat; sleep slept; speak spoke spoken; spend spent; stand stood; steal stole stolen;
swim swam; take took taken; teach taught; tell told; think thought; throw threw thrown;
understand understood; wake woke; wear wore worn; win won; write wrote written;
child children; foot feet; man men; mouse mice; person people; tooth teeth; woman women; index indices
"""

BASE_FORMS = {form: group.split()[0] for group in _FORMS.split(";") for form in group.split()[1:]}
