from dpgcli.cli.app import main

main()
