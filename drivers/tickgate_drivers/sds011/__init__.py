"""Nova SDS011."""
