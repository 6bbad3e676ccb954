"""From a table and a study to checked, recoded and standardised training data."""
