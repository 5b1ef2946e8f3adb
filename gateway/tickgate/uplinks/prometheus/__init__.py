"""Current values, for Prometheus to scrape."""
