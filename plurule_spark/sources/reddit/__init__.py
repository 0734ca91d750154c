"""Rules, text and images as Reddit gives them."""
