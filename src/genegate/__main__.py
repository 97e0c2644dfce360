"""`python -m genegate`."""

import sys

from genegate.cli.main import main

sys.exit(main())
