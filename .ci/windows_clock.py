"""Windows' clock ticks 64 times a second, and Wine's far more often. Dask spins until it has read
the same time five times, so `.ci/wine` installs this as sitecustomize.py.
"""

import time

_fine = time.time
time.time = lambda: _fine() * 64 // 1 / 64
