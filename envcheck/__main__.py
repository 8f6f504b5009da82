import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a user's json.py would replace the standard one.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from envcheck.cli import main

    sys.exit(main())
