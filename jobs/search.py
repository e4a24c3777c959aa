"""spark-submit jobs/search.py LOCATION PATTERN_FILE... [the options of `lumberyard batch`]"""

import sys

from lumberyard.cli import main

if __name__ == "__main__":
    main(["batch", "--spark=", *sys.argv[1:]], prog_name="lumberyard")
