from laprl.cli import main

main()
