"""Tensor functions that several strategies share. They work on their inputs' device, in bounded memory."""
