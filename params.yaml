study: quick
