"""Presets: `alkit fit --config paper/cifar100` reads paper/cifar100.yaml from here."""
