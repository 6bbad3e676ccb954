"""One candidate fitted to one set of rows, as a `Model` with its parameter estimates."""
