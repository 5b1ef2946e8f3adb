"""A plan made into a running gateway."""
