"""Whether the chains agree, judged on figures that do not depend on how classes are numbered."""

from dataclasses import dataclass

from poissa.model.arrays import Array
from poissa.training.inference.convergence import r_hat_and_size

MAX_R_HAT = 1.1
MIN_EFFECTIVE_DRAWS = 40


@dataclass(frozen=True)
class Mixing:
    r_hat: dict[str, float]
    effective_draws: dict[str, float]

    @classmethod
    def of(cls, traces: dict[str, Array]) -> "Mixing":
        """Each trace is (chains, sweeps)."""
        found = {name: r_hat_and_size(trace) for name, trace in traces.items()}
        return cls(*({name: pair[index] for name, pair in found.items()} for index in (0, 1)))

    @property
    def problem(self) -> str | None:
        """Why the run cannot be trusted, if it cannot."""
        for name, r_hat in sorted(self.r_hat.items(), key=lambda item: -item[1]):
            size = self.effective_draws[name]
            if not (r_hat <= MAX_R_HAT and size >= MIN_EFFECTIVE_DRAWS):
                return (
                    f"the chains have not mixed: {name} has R-hat {r_hat:.2f} (at most {MAX_R_HAT})"
                    f" and {size:.0f} effective draws (at least {MIN_EFFECTIVE_DRAWS}); "
                    "use fewer predictors, or raise sweeps under [fitting.dp]"
                )
        return None
