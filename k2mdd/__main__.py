import sys

from k2mdd.cli import program

if __name__ == "__main__":
    sys.exit(program())
