"""The exact posterior for the diabetes table in docs/how-to/clustering.md.

With x = (age - 55) / 10, both coefficients N(0, 10²) under G0 and a mass of 1, all partitions were
summed by recursion over subsets, each subset integrated by quadrature.
"""

import numpy as np

LEAST_SQUARES = [1, 2, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2]
_BELOW_DIAGONAL = """
0.325
0.653 0.110
0.659 0.126 0.879
0.643 0.062 0.926 0.905
0.642 0.062 0.925 0.904 0.994
0.643 0.062 0.926 0.905 0.995 0.995
0.508 0.359 0.566 0.548 0.589 0.589 0.590
0.538 0.484 0.464 0.477 0.434 0.433 0.434 0.465
0.417 0.690 0.205 0.224 0.153 0.153 0.153 0.419 0.569
0.359 0.777 0.086 0.106 0.022 0.022 0.022 0.401 0.561 0.825
0.352 0.788 0.069 0.089 0.003 0.003 0.003 0.404 0.560 0.835 0.963
0.353 0.789 0.068 0.088 0.001 0.001 0.001 0.405 0.561 0.838 0.966 0.989
0.353 0.790 0.068 0.087 0.001 0.000 0.000 0.405 0.562 0.839 0.967 0.990 0.995
0.352 0.787 0.068 0.088 0.001 0.001 0.001 0.406 0.560 0.836 0.964 0.987 0.991 0.993
0.349 0.771 0.068 0.087 0.001 0.000 0.001 0.384 0.553 0.819 0.944 0.966 0.970 0.972 0.969
"""
PAIRWISE = np.eye(16)
PAIRWISE[np.tril_indices(16, -1)] = np.array(_BELOW_DIAGONAL.split(), dtype=float)
PAIRWISE = np.maximum(PAIRWISE, PAIRWISE.T)
