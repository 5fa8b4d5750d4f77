from cotenant.cli import main

main()
