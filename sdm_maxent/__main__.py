import sys

from sdm_maxent.cli import main

if __name__ == "__main__":
    sys.exit(main())
