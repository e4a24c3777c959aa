"""The engines. Each screens windows by lower bounds, and hands on those that it cannot rule out."""
