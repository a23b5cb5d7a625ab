from rclib.cli import main

main()
