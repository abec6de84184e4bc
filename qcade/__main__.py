from qcade.cli import main

main()
