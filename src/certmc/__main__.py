from certmc.cli.main import main

main()
