"""`python -m sampan.cli`."""

from sampan.cli.main import main

if __name__ == "__main__":
    main()
