"""How long work tells whoever started it what is happening."""


class Watcher:
    """Hears everything and shows nothing. A terminal or a page overrides it."""

    def say(self, message: str) -> None:
        """Something that the user should know."""

    def begin(self, stage: str, total: int) -> None:
        """A stage of `total` items starts."""

    def advance(self, count: int = 1) -> None:
        """So many more are done."""

    def outcome(self, pull_id: str, outcome: str, detail: str) -> None:
        """What became of one."""
