"""Stable import paths for short names, such as `alkit.named.strategies.badge`. Saved configs use them."""
