"""The confidence plot: the pairwise probability matrix in the order of the clusters."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from poissa.training.dirichlet.clustering import Clustering

_NAMED_ROWS = 40


def confidence_plot(clustering: Clustering) -> bytes:
    """A PNG image (Hartman and Dahl 2010, section 3.2). It names rows by number, never by id."""
    matrix, total = clustering.pairwise, len(clustering.labels)
    figure = Figure(figsize=(7.5, 6.5), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(matrix.to_numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(image, label="Probability of being in the same class", shrink=0.8)
    clusters, starts, sizes = np.unique(
        matrix.index.get_level_values("cluster"), return_index=True, return_counts=True
    )
    for start, size in zip(starts, sizes, strict=True):
        corner = (start - 0.5, start - 0.5)
        axes.add_patch(Rectangle(corner, size, size, fill=False, edgecolor="darkorange", lw=1.5))
    wide = sizes >= len(matrix) / _NAMED_ROWS
    axes.set_xticks((starts + (sizes - 1) / 2)[wide], map(str, clusters[wide]))
    axes.set_xlabel("Cluster")
    named = matrix.columns.tolist() if len(matrix) <= _NAMED_ROWS else []
    axes.set_yticks(range(len(named)), map(str, named))
    sampled = f" ({len(matrix)} of {total:,}, evenly spaced)" if len(matrix) < total else ""
    axes.set_ylabel(f"Rows of the table{sampled}")
    axes.set_title("Not to be trusted: the chains have not mixed" if clustering.problem else "")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()
