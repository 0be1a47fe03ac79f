"""Score tables, aggregation and plots."""
