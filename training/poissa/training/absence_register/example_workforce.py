"""Writes the tutorial's simulated files: four years of one employer's register."""

from poissa.training.absence_register.simulation import write_examples
from poissa.training.absence_register.workforce import simulate_workforce


def main() -> None:
    staff = simulate_workforce(1000, first_year=2022, years=4).known_on("2026-01-01")
    write_examples(
        {
            "spells.csv": staff.spells,
            "staff.csv": staff.employment,
            "survey.csv": staff.questionnaire,
        }
    )


if __name__ == "__main__":
    main()
