"""How much of the answers' gain a shorter questionnaire keeps: as quoted, and on fresh rows.

Each draw trains on random rows, with and without `max_questions`, and scores both on the others.
"""

import time
from dataclasses import replace

import numpy as np

from benchmarks.common import parser
from benchmarks.suite import TABLES, load
from poissa.training import train


def timed(frame, **settings):
    started = time.process_time()
    training = train(
        frame, response="y", predictors=tuple(frame.columns[:-1]), workers=1, **settings
    )
    return training, time.process_time() - started


def scores(model, frame):
    """The MLPD, and the log score of 30 or more days."""
    return model.log_scores(model.reader.read_table(frame), frame.y.to_numpy(), 30)[::2].mean(
        axis=1
    )


def main():
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--table", choices=TABLES, default="nhis")
    arguments.add_argument("--rows", type=int, default=7000)
    arguments.add_argument("--questions", type=int, default=8)
    arguments.add_argument("--draws", type=int, default=5)
    options = arguments.parse_args()
    table, found = load(options.table, options.data), []
    for seed in range(options.draws):
        shuffled = table.sample(frac=1, random_state=seed)
        frame, fresh = shuffled[: options.rows], shuffled[options.rows :]
        full, full_seconds = timed(frame)
        short, seconds = timed(frame, max_questions=options.questions)
        plain = scores(replace(full.model, components=full.model.baseline), fresh)
        kept, tail = (scores(short.model, fresh) - plain) / (scores(full.model, fresh) - plain)
        quoted = short.shortening
        found.append([kept, quoted.share, tail, seconds / full_seconds])
        print(
            f"kept {kept:.1%}, quoted {quoted.share:.1%} ± {quoted.share_se:.1%}, for 30 or more "
            f"days {tail:.0%}; {seconds:.1f} against {full_seconds:.1f} CPU s; "
            + ", ".join(short.model.questionnaire.names),
            flush=True,
        )
    print(
        "mean: kept {:.1%}, quoted {:.1%}, for 30 or more days {:.0%}; {:.2f} times the CPU".format(
            *np.mean(found, axis=0)
        )
    )


if __name__ == "__main__":
    main()
