"""The report of a classify run: the classes, best first."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from faintly.model.classes import Classes
from faintly.model.words import counted
from faintly.report import page as p
from faintly.report.pictures import data_uri, encoded

_COLUMNS = 8
_FEW_SELECTED = 0.5


def classes_page(
    run: str, classes: Classes, settings: Mapping[str, object], files: Sequence[str]
) -> bytes:
    held, total = classes.count > 0, int(classes.count.sum())
    kept, selected = int((classes.kept & held).sum()), int(classes.count[classes.kept].sum())
    greys, unit = classes.grey(), "Å" if classes.pixel_size_a else "px"
    resolutions = classes.resolution_px * (classes.pixel_size_a or 1)

    def tiles(chosen: bool) -> Markup:
        figures = []
        for index in (i for i in range(len(held)) if held[i] and classes.kept[i] == chosen):
            reason, resolution = classes.reason[index], resolutions[index]
            facts = [f"{classes.count[index]:,}"]
            facts += [] if math.isnan(resolution) else [f"{p.number(resolution)} {unit}"]
            facts += [reason] if reason else []
            facts += ["your choice"] if chosen == bool(reason) else []
            picture = p.image(data_uri(encoded(greys[index])), f"class {index + 1}")
            figures.append(p.figure(picture, f"{index + 1}: {' · '.join(facts)}"))
        return p.card(p.columns(figures, _COLUMNS, "tiles"))

    headline = (
        f"{selected:,} of {counted(total, 'particle')} selected" if kept else "No class is kept"
    )
    figures = {"Kept classes": kept, "Rejected classes": int(held.sum()) - kept}
    caption = "Number: particles · resolution. All are on one grey scale."
    return p.page(
        "classify",
        run,
        p.verdict(headline, _checks(classes, selected / total), figures),
        p.section("Kept", caption, tiles(True)),
        p.section("Rejected", "Choose otherwise with faintly review, or --keep.", tiles(False)),
        p.section("Files and settings", p.links(files), p.card(p.settings_table(settings))),
    )


def _checks(classes: Classes, share: float) -> list[p.Check]:
    if all(classes.reason):
        text = "No class shows a particle. Check the picks, the box and the pixel size."
        return [p.Check("bad", text)]
    tone = "warn" if share < _FEW_SELECTED else "good"
    checks = [p.Check(tone, f"{share:.0%} of the particles are in the kept classes.")]
    lost: Counter[str] = Counter()
    for reason, count, kept in zip(classes.reason, classes.count, classes.kept, strict=True):
        lost[reason or "your choice"] += 0 if kept else int(count)
    if causes := [f"{count:,} as {why}" for why, count in lost.most_common() if count]:
        checks.append(p.Check("note", f"Left out: {', '.join(causes)}."))
    if empty := int((classes.count == 0).sum()):
        text = (
            f"{empty} of the {len(classes.count)} classes are empty: the particles support no more."
        )
        checks.append(p.Check("note", text))
    return checks
