import sys

# `python -m` puts the working folder first, where a user's json.py would replace the standard library's.
if __name__ == "__main__":
    import os

    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from envcheck.cli import main

    sys.exit(main())
