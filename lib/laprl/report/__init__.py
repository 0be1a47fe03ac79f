"""Read scores and studies, compute their statistics, and save tables and figures."""
