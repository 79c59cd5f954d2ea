"""Number the states that a run goes through, so that a page is sent only what it lacks."""

from faintly.review.fields import Json


class Revisions:
    """The list's rows and the run's summary, and the revision in which each row last changed."""

    def __init__(self) -> None:
        self.number, self.stamp, self._listed_in = 0, "", 0
        self._rows: dict[str, tuple[int, Json]] = {}
        self._summary: Json = {}

    def add(self, stamp: str, rows: list[Json], summary: Json) -> None:
        """Take the state that `stamp` names as the next revision."""
        self.number, self.stamp, self._summary = self.number + 1, stamp, summary
        earlier, self._rows = self._rows, {}
        for row in rows:
            known = earlier.get(row["key"])
            self._rows[row["key"]] = known if known and known[1] == row else (self.number, row)
        if list(earlier) != list(self._rows):
            self._listed_in = self.number

    def since(self, number: int) -> Json:
        """Return what a page at an earlier revision needs: `keys` only if the list has others."""
        return {
            "revision": self.number,
            "rows": [row for changed_in, row in self._rows.values() if changed_in > number],
            "keys": list(self._rows) if self._listed_in > number else None,
            "summary": self._summary,
        }
