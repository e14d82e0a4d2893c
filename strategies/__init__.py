"""The built-in strategies. They use only what a third-party plugin can use."""
