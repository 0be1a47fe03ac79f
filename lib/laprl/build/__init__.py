"""From settings to environments, networks and learners."""
