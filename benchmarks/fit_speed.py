"""CPU time of negbin/matern52 beside GPBoost's same model, and of the thesis preset."""

from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.common import COLUMNS, HERE, mlpd, nhis, parser, resampled, run_peer
from benchmarks.usage import timed
from poissa.training import fit, read_study, train

MODEL = "negbin/matern52"


def compare(label, peers, frame, test, *peer_arguments, **fitting):
    peer = run_peer(peers, "gpboost_peer", frame, test, *peer_arguments)
    print(label)
    print("  GPBoost: fit {fit:.2f} s, predict {predict:.2f} s, MLPD {mlpd:.4f}".format(**peer))
    for form, settings in {"default": {}, **({"exact": fitting} if fitting else {})}.items():
        model, seconds = timed(partial(fit, frame, model=MODEL, fitting=settings, **COLUMNS))
        predicting = timed(partial(model.predict, test))[1]
        print(
            f"  poissa, {form}: fit {seconds:.2f} s ({peer['fit'] / seconds:.1f}x), "
            f"predict {predicting:.3f} s ({peer['predict'] / predicting:.1f}x), "
            f"MLPD {mlpd(model, test):.4f}"
        )
    return peer["fit"]


def thesis_preset(small, yardstick):
    study = read_study(HERE / "nhis_thesis.toml", preset="thesis")
    training, seconds = timed(lambda: train(small, study, workers=1))
    cells = [row for row in training.loo_leaderboard if row.name.endswith("]")]
    # Measured elsewhere: its best cell took GPstuff 16 s where GPBoost took 4.5 s.
    print(
        f"thesis preset: {sum(row.status == 'ok' for row in cells)} of {len(cells)} cells in "
        f"{sum(row.seconds for row in cells):.1f} s, all stages in {seconds:.1f} s; "
        f"one cell takes GPstuff about {16 / 4.5 * yardstick:.0f} s"
    )
    of_thesis = next(row for row in cells if row.name.startswith("hurdle-negbin/matern52 ["))
    for row in (cells[0], of_thesis, *(row for row in cells if row.status != "ok")):
        print(f"  LOO {row.cv_mlpd:.4f} in {row.seconds:.2f} s: {row.name} {row.status}")
    for row in training.leaderboard:
        print(f"  refitted {row.cv_mlpd:.4f} {row.name} {row.status}")


def hand_over(full):
    """Where the exact GP stops being worth its time."""
    for rows in (300, 600, 1200):
        for form, limit in {"exact": rows, "points": 0}.items():
            settings = {"model": MODEL, "fitting": {"exact_rows": limit}, **COLUMNS}
            model, seconds = timed(partial(fit, full[:rows], **settings))
            print(f"{rows} rows, {form}: {seconds:.2f} s, MLPD {mlpd(model, full[-10_000:]):.4f}")


def main():
    arguments = parser(__doc__)
    cases = ["541", "thesis", "hand-over", "2000", "20000"]
    arguments.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options = arguments.parse_args()
    if not options.peers:
        arguments.error("--peers is needed")
    small, full, rest = nhis(options.data)
    if {"541", "thesis"} & set(options.cases):
        yardstick = compare("541 rows", options.peers, small, rest[:10_000], exact_rows=541)
    if "thesis" in options.cases:
        thesis_preset(small, yardstick)
    if "hand-over" in options.cases:
        hand_over(full)
    if "2000" in options.cases:
        compare("2,000 rows", options.peers, full[:2000], full[-10_000:], exact_rows=2000)
    if "20000" in options.cases:
        held_out = full.index % 5 == 0
        large = resampled(full[~held_out], 20_000)
        compare("20,000 rows, FITC with 50 points", options.peers, large, full[held_out], 50)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
