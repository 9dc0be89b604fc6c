"""A month in production: one cluster that follows every piece of advice, against the same cluster left alone."""
