from rwlm.cli import main

main()
