"""What training would make of a table, found without fitting: `poissa check` and `poissa init`."""
