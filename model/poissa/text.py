"""How names and answers are compared, the same in files, frames and requests."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# What stands for no answer, in folded form.
BLANKS = frozenset(
    (
        *("", ".", "na", "n/a", "nan", "null", "<na>", "nat"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
        *("#puuttuu!", "#jako/0!", "#arvo!", "#viittaus!", "#luku!", "#nimi?"),  # Finnish Excel
    )
)
_NO_ANSWER = re.compile(
    r"(do ?n ?o?t know|not sure|unsure|unknown|refus(ed|al)|missing|no (answer|response)|dk|n ?a"
    r"|not (applicable|ascertained|answered|asked|stated)|inapplicable|prefer not to \w+"
    r"|can ?n?o?t say|eos|e[in] osaa sanoa|en tiedä|ei (tietoa|vastausta))( (or )?(not sure|"
    r"refused|missing))*"
)
_ZERO = re.compile(r"none|never|zero|(no|0|zero) days|ei (yhtään|lainkaan|koskaan)")


def tidy(text: object) -> str:
    """The text with single spaces, composed accents and no invisible marks."""
    visible = str(text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(text: object) -> str:
    """The form in which names are compared: letter case and stray spaces do not count."""
    return tidy(text).casefold()


def words(name: object) -> str:
    """A heading as plain words, to recognise it: `EmployeeID` and `employee_id` are alike."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", tidy(name)))


def means_no_answer(label: object) -> bool:
    """Whether a label says "don't know", "refused" or the like."""
    return _NO_ANSWER.fullmatch(words(label)) is not None


def means_zero(label: object) -> bool:
    """Whether a label says "none", as code 88 does among days in some surveys."""
    return _ZERO.fullmatch(words(label)) is not None


def distinct_names(headings: Sequence[str]) -> list[str]:
    """Tidy column names. Those that share a heading gain their position: `Other (column 4)`."""
    uses = Counter(map(fold, headings))
    return [
        f"{name} (column {index})" if name and uses[fold(name)] > 1 else name
        for index, name in enumerate(map(tidy, headings), 1)
    ]


def heading(name: object) -> str:
    """A column's heading in its file; undoes `distinct_names`."""
    return re.sub(r" \(column \d+\)$", "", str(name))
