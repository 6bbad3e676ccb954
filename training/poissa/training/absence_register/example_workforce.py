"""Writes the tutorial's simulated files: one employer's register, now and a year later."""

from poissa.training.absence_register.simulation import write_examples
from poissa.training.absence_register.workforce import simulate_workforce


def main() -> None:
    whole = simulate_workforce(1000, first_year=2022, years=5)
    staff, later = whole.known_on("2026-01-01"), whole.known_on("2027-01-01")
    write_examples(
        {
            "spells.csv": staff.spells,
            "staff.csv": staff.employment,
            "survey.csv": staff.questionnaire,
            "spells_2027.csv": later.spells,
            "staff_2027.csv": later.employment,
        }
    )


if __name__ == "__main__":
    main()
