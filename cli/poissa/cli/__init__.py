"""The command line: arguments, progress and printing. Commands import their work lazily."""
