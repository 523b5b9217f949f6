"""Baton from a checkout: the same program as the installed `baton`."""

from baton import main

if __name__ == "__main__":
    main()
