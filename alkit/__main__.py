"""`python -m alkit`, which is also what `torchrun -m alkit` starts."""

from alkit.cli import main

raise SystemExit(main())
