"""GPBoost's negative-binomial GP with a linear mean. Runs in the peers' environment.

Usage: python -m benchmarks.gpboost_peer ARRAYS.npz [INDUCING_POINTS]. Prints one JSON object.
"""

import json
import sys
import time

import gpboost
import numpy as np
from scipy.special import logsumexp
from scipy.stats import nbinom

arrays = np.load(sys.argv[1])
x, y, x_test, y_test = (arrays[name] for name in ("x", "y", "x_test", "y_test"))
sparse = {"gp_approx": "fitc", "num_ind_points": int(sys.argv[2])} if len(sys.argv) > 2 else {}


def with_intercept(inputs):
    return np.column_stack([np.ones(len(inputs)), inputs])


started = time.process_time()
model = gpboost.GPModel(
    gp_coords=x,
    cov_function="matern_ard",
    cov_fct_shape=2.5,
    likelihood="negative_binomial",
    num_parallel_threads=1,
    **sparse,
)
model.fit(y=y, X=with_intercept(x))
fitted = time.process_time()
latent = model.predict(
    gp_coords_pred=x_test, X_pred=with_intercept(x_test), predict_var=True, predict_response=False
)
predicted = time.process_time()

nodes, weights = np.polynomial.hermite_e.hermegauss(80)
shape = float(np.ravel(model.get_aux_pars())[0])
mean = np.exp(latent["mu"][:, None] + np.sqrt(latent["var"])[:, None] * nodes)
densities = nbinom.logpmf(y_test[:, None], shape, shape / (shape + mean))
mlpd = logsumexp(densities, b=weights / weights.sum(), axis=1).mean()
print(json.dumps({"fit": fitted - started, "predict": predicted - fitted, "mlpd": mlpd}))
