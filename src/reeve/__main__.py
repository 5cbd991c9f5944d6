"""The `reeve` command."""


def main() -> None:
    try:
        from reeve.cli import main as cli
    except KeyboardInterrupt:  # before anything that could report it has loaded
        raise SystemExit(130) from None
    cli.main()


if __name__ == "__main__":
    main()
