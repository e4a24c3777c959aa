"""spark-submit jobs/accelerate.py LOCATION"""

import sys

from lumberyard.cli import main

if __name__ == "__main__":
    main(["accelerate", "--spark=", *sys.argv[1:]], prog_name="lumberyard")
