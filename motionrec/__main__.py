from motionrec.cli.main import main

main()
