"""How names and answers are compared, the same in files, frames and requests."""

import re
import unicodedata

# What stands for no answer, in folded form.
BLANKS = frozenset(
    (
        *("", ".", "na", "n/a", "nan", "null", "<na>", "nat"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
        *("#puuttuu!", "#jako/0!", "#arvo!", "#viittaus!", "#luku!", "#nimi?"),  # Finnish Excel
    )
)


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
