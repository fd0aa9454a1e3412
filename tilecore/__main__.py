"""`python -m tilecore` is the `tilecore` command."""

from tilecore.cli import main

if __name__ == "__main__":
    main()
