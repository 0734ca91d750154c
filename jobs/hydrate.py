"""For spark-submit. Takes the arguments of `plurule hydrate`."""

import sys

from plurule_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["hydrate", *sys.argv[1:]]))
