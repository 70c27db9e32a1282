"""`python -m anysize`."""

import sys

from anysize._cli.main import main

sys.exit(main())
