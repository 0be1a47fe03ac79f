"""The `laprl` command's entry point."""

import sys


def main() -> None:
    if sys.platform == "win32":
        print(
            "laprl: the commands need POSIX signals and locks; on Windows, use WSL", file=sys.stderr
        )
        sys.exit(2)
    from laprl import cli

    cli.main()


if __name__ == "__main__":
    main()
