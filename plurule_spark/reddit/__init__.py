"""Rules, text and images as Reddit gives them. No Spark in here."""
