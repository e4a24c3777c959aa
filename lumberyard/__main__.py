from lumberyard.cli import main

main(prog_name="lumberyard")
