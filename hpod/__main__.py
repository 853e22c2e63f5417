from hpod.cli.main import main

main()
