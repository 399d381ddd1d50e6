from bootwise.cli import main

main()
