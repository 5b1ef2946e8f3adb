"""Davis Vantage weather stations."""
