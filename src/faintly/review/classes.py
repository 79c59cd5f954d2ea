"""The review of a classify run, in which a click keeps or rejects a class."""

from faintly.report import pictures
from faintly.review.fields import Fields, Json, Refusal, Resources, listed, one_of
from faintly.review.reviewed_run import ReviewedRun, key_of
from faintly.store.corrections import Action
from faintly.store.run import Run
from faintly.workflows.classify.outputs import choice, final_classes, write_outputs
from faintly.workflows.resumable import Progress


class ClassView:
    """See `session.View`. The rows are the classes that have particles, best first."""

    page = "classes"
    watched: tuple[str, ...] = ("classes.csv",)

    def __init__(self, reviewed: ReviewedRun) -> None:
        self._reviewed = reviewed
        self.resources: Resources = {}
        final_classes(reviewed.now()[0])  # an unfinished run is refused before the page opens

    def overview(self, *, files_current: bool) -> tuple[list[Json], Json]:
        run, _ = self._reviewed.now()
        classes = final_classes(run)
        columns = classes.columns()
        rows = [
            {
                "key": key_of(picture := pictures.data_uri(pictures.encoded(grey))) + str(k),
                "number": k + 1,
                "picture": picture,
                "count": int(classes.count[k]),
                **{name: listed(columns[name][k], 2) for name in ("resolution_a", "resolution_px")},
                "reason": classes.reason[k],
                "kept": bool(classes.kept[k]),
            }
            for k, grey in enumerate(classes.grey())
            if classes.count[k]
        ]
        return rows, {}

    def record(self, asked: Fields, progress: Progress) -> Json:
        """A key holds a hash of the class's picture, so it fits no class of another sorting."""
        one_of(asked, "action", "keep")
        numbers = {row["key"]: row["number"] for row in self.overview(files_current=False)[0]}
        keys = asked.get("keys")
        if not (isinstance(keys, list) and keys and set(map(str, keys)) <= numbers.keys()):
            raise Refusal("The particles have been classified again since these were shown.")
        verb = "keep" if one_of(asked, "kept", True, False) else "reject"
        run, log = self._reviewed.now()
        log.add(choice(run, **{verb: [numbers[key] for key in keys]}))
        return {}

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        """Nothing is stored that the log does not give."""

    def write(self, run: Run, progress: Progress) -> None:
        write_outputs(run)
