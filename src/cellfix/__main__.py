from cellfix.cli.app import main

main()
