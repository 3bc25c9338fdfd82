"""`python -m cudaext`."""

import sys

from cudaext.cli import main

sys.exit(main())
