"""For spark-submit. Takes the arguments of `plurule eval`."""

import sys

from plurule_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
