"""Other toolkits, doing the work that the benchmarks time. `pip install -e ".[peers]"` brings them."""
