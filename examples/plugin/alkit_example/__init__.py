"""An example alkit plugin."""
