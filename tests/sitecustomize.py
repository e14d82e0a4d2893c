"""For the Python processes that tests start: collecting garbage is a fifth of the time that importing torch takes."""

import gc

gc.set_threshold(100_000)
