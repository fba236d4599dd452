from memweave.cli import main

main()
