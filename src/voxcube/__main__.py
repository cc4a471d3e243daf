"""`python -m voxcube`."""

import sys

from voxcube.cli import main

if __name__ == "__main__":
    sys.exit(main())
