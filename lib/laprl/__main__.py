"""The `laprl` command's entry point."""

import sys


def main() -> None:
    if sys.platform == "win32":
        print(
            "laprl: the commands need POSIX signals and locks; on Windows, use WSL", file=sys.stderr
        )
        sys.exit(2)
    # nbformat's validator takes this optional parser of web addresses if JupyterLab has installed
    # it. No notebook needs it, and importing it would take half of every command's start.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    from laprl import cli

    cli.main()


if __name__ == "__main__":
    main()
