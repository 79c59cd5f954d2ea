"""How well tracks follow labelled ones: IDF1, and the measures of the ISBI 2012 challenge.

Both pair whole tracks one to one. Tracks are numbered from 0 with no gaps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from faintly.core.matching import Pairs
from faintly.core.scores import ratio
from faintly.model.arrays import BoolArray, FloatArray, IntArray


class Tracks(NamedTuple):
    """Each position's track and frame."""

    track: IntArray
    frame: IntArray


@dataclass(frozen=True)
class IsbiScores:
    """The measures of Chenouard et al. (2014). The first four run from 0 to 1, which is best."""

    alpha: float
    beta: float
    jaccard_tracks: float
    jaccard_detections: float
    rmse_px: float
    distance_px: float
    reference_tracks: int
    candidate_tracks: int
    paired_tracks: int
    missed_tracks: int
    spurious_tracks: int
    reference_detections: int
    candidate_detections: int
    paired_detections: int
    missed_detections: int
    spurious_detections: int


def identity_f1(pairs: Pairs, found: Tracks, labels: Tracks) -> float:
    """Return the F1 of positions that lie on the one track paired with their label's track."""
    label_track, found_track, couple = _couples(pairs, found, labels)
    shared = np.bincount(couple).astype(np.float64)
    correct = shared[_best_pairing(label_track, found_track, shared)].sum()
    return ratio(2 * correct, len(found.track) + len(labels.track))


def isbi_scores(pairs: Pairs, found: Tracks, labels: Tracks, gate_px: float) -> IsbiScores:
    """Score as the challenge's own program does, where a track's length includes its gaps."""
    pairs = pairs.where(pairs.distance_px < gate_px)
    (found_first, found_last), (label_first, label_last) = _spans(found), _spans(labels)
    found_length, label_length = found_last - found_first + 1, label_last - label_first + 1

    # A couple saves the gate, less its error, wherever it agrees, and pays it for each overhang.
    label, candidate, couple = _couples(pairs, found, labels)
    early = np.maximum(label_first[label] - found_first[candidate], 0)
    late = np.maximum(found_last[candidate] - label_last[label], 0)
    saving = np.bincount(couple, gate_px - pairs.distance_px) - gate_px * (early + late)
    paired = _best_pairing(label, candidate, saving)

    errors_px, total_saving = pairs.distance_px[paired[couple]], saving[paired].sum()
    outside = found.frame.size and _gaps_outside(
        found,
        candidate[paired],
        label_first[label[paired]],
        label_last[label[paired]],
        (early + late)[paired],
    )
    references, hits, tracks = int(label_length.sum()), len(errors_px), int(paired.sum())
    spurious = len(found.track) - hits + outside
    unpaired_length = found_length.sum() - found_length[candidate[paired]].sum()
    return IsbiScores(
        alpha=ratio(total_saving, gate_px * references),
        beta=ratio(total_saving, gate_px * (references + unpaired_length)),
        jaccard_tracks=ratio(tracks, len(label_length) + len(found_length) - tracks),
        jaccard_detections=ratio(hits, references + spurious),
        rmse_px=ratio(np.square(errors_px).sum(), hits) ** 0.5,
        distance_px=float(gate_px * references - total_saving),
        reference_tracks=len(label_length),
        candidate_tracks=len(found_length),
        paired_tracks=tracks,
        missed_tracks=len(label_length) - tracks,
        spurious_tracks=len(found_length) - tracks,
        reference_detections=references,
        candidate_detections=int(found_length.sum()),
        paired_detections=hits,
        missed_detections=references - hits,
        spurious_detections=spurious,
    )


def _gaps_outside(
    found: Tracks, paired: IntArray, first: IntArray, last: IntArray, overhang: IntArray
) -> int:
    """Count the gaps in paired tracks beyond their label's ends: only those are spurious."""
    limits = np.tile([np.iinfo(int).min, np.iinfo(int).max], (found.track.max() + 1, 1))
    limits[paired] = np.column_stack([first, last])
    seen = (found.frame < limits[found.track, 0]) | (found.frame > limits[found.track, 1])
    return int(overhang.sum() - seen.sum())


def _couples(pairs: Pairs, found: Tracks, labels: Tracks) -> tuple[IntArray, IntArray, IntArray]:
    """Return the labelled and found tracks that ever meet, and the couple that each pair is of."""
    count = found.track.max(initial=0) + 1
    keys = labels.track[pairs.label] * count + found.track[pairs.found]
    couples, couple = np.unique(keys, return_inverse=True)
    return couples // count, couples % count, couple


def _spans(tracks: Tracks) -> tuple[IntArray, IntArray]:
    count = tracks.track.max(initial=-1) + 1
    first, last = np.full(count, np.iinfo(int).max), np.zeros(count, int)
    np.minimum.at(first, tracks.track, tracks.frame)
    np.maximum.at(last, tracks.track, tracks.frame)
    return first, last


def _best_pairing(rows: IntArray, columns: IntArray, gains: FloatArray) -> BoolArray:
    """Choose the couples, no track twice, with the greatest total gain."""
    good = gains > 0
    if not good.any():
        return good
    # The solver must match every row, so each has a column of its own that gains nothing. It takes
    # zero for no link, hence the added 1.
    shape = (rows.max() + 1, columns.max() + 1)
    links = sparse.coo_array((gains[good] + 1, (rows[good], columns[good])), shape)
    choices = sparse.csr_array(sparse.hstack([links, sparse.eye_array(shape[0])]))
    _, partner = min_weight_full_bipartite_matching(choices, maximize=True)
    return good & (partner[rows] == columns)
