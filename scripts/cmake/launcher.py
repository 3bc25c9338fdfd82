#!/usr/bin/env python3
"""The `cudaext` command of an installed tree. The tree can be moved, and this file linked to."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "lib" / "cudaext"))
    # Bytecode written here by root would outlive the package's removal.
    sys.dont_write_bytecode = True
    from cudaext.cli import main

    sys.exit(main())
