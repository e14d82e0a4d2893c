from .folder import Record as Record, RunFolder as RunFolder
