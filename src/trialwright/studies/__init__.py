"""Many fits: power, randomisation tests, bootstrap and searches. The one place that starts workers."""
