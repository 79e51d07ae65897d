import sys

from k2mdd.cli import main

if __name__ == "__main__":
    sys.exit(main())
