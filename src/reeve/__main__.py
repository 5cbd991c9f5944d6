from reeve.cli.main import main

main()
