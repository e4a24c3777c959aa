"""spark-submit jobs/build_index.py LOCATION FILE... [the options of `lumberyard build`]

With --append, it is `lumberyard append`. Spark's own options, such as --master, go before the script's name.
"""

import sys

from lumberyard.cli import main

if __name__ == "__main__":
    arguments = [argument for argument in sys.argv[1:] if argument != "--append"]
    main(["append" if "--append" in sys.argv else "build", "--spark=", *arguments], prog_name="lumberyard")
