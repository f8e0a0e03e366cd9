from hearthgate.cli import main

main(prog_name="hearthgate")
