"""Private helpers that belong to no layer. Any layer may import them."""
