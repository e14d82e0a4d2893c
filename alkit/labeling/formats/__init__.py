"""The files that carry batches to other tools and answers back: a reader and a writer for each."""
