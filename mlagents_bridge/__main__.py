"""`python -m mlagents_bridge` is `mla-adapt`."""

import sys

from .cli import main

sys.exit(main())
