"""One module per engine, with `CASES` and a `run(settings)` that yields `harness.Row`s."""
