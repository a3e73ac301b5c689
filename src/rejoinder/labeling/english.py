"""The words of an English text that could be its topics."""

import re
import runpy
from functools import cache
from importlib.metadata import distribution

_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
# Corpora write "don't", "dont", "don t", "don ' t" and "do n't".
_AUXILIARIES = "ai|are|ca|could|did|do|does|had|has|have|is|must|need|should|was|were|wo|would"
_NEGATION = re.compile(rf"\b(?:{_AUXILIARIES}) ?n ?['’]? ?t\b")
_CLITIC = re.compile(r"(?:['’](?:s|m|d|re|ve|ll))+$")

# What contractions leave behind in text that splits them or omits their apostrophe.
_REMNANTS = "ve ll im ive youre youve theyre thats whats"
_FILLERS = "did does doing having just oh ah um uh hmm"
# On scikit-learn's list, yet things that people talk about.
_SUBJECTS = "bill fire interest mill system"


@cache
def _stop_words() -> frozenset[str]:
    # From its file, since importing scikit-learn would cost a chat a second and 100 MB.
    path = distribution("scikit-learn").locate_file("sklearn/feature_extraction/_stop_words.py")
    theirs: frozenset[str] = runpy.run_path(str(path))["ENGLISH_STOP_WORDS"]
    return theirs.union(_REMNANTS.split(), _FILLERS.split()).difference(_SUBJECTS.split())


def candidates(text: str) -> list[str]:
    """The distinct content words, lower-cased and in order. Stop words are scikit-learn's, as in KeyBERT."""
    words = (_CLITIC.sub("", word) for word in _WORD.findall(_NEGATION.sub(" ", text.lower())))
    kept = (word for word in words if len(word) > 1 and not word.isdigit() and word not in _stop_words())
    return list(dict.fromkeys(kept))
