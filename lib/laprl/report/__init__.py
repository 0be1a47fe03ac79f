"""Reading scores and studies, their statistics, and saving tables and figures."""
