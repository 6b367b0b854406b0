"""The entry point of `python -m designfold`."""

from designfold.cli import main

main()
