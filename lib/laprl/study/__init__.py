"""One run, as a notebook sees it: settings, presets, builders, its folder, and loading it."""
