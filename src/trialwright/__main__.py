"""`python -m trialwright`."""

import sys

from trialwright.cli.main import main

sys.exit(main())
