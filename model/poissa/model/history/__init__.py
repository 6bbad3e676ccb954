"""From spells of absence to predictors. `prepare` and the server both use this one code."""
