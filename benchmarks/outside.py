"""Where the reference models and measured data lie: SIMDYN_SHARED, or beside the checkout."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("SIMDYN_SHARED", Path(__file__).parents[2] / "shared"))
