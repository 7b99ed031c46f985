from reelkeep.cli.main import main

main()
