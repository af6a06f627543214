"""Every source of examples, and the one `Dataset` type that it becomes."""
