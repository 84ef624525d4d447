"""The `unseen` command of an installed package."""

import os
import sys


def main() -> int:
    try:
        from _unseen import core
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return core.run_program([os.fsencode(argument) for argument in sys.argv[1:]])
