"""For spark-submit. Takes the arguments of `plurule build`."""

import sys

from plurule_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["build", *sys.argv[1:]]))
