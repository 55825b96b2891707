"""A bundle's references, as the values of the learner's C tables."""

from itertools import accumulate

import numpy as np

from host.link.messages import short_name
from model.bundle import Bundle
from model.references import References


def reference_values(bundle: Bundle, size: int) -> dict[str, object]:
    settings, references = bundle.settings, References.of(bundle) if size else None
    groups = references.groups(bundle, size) if references else [[]] * (len(settings.labels) + 1)
    rows = [np.asarray(row, np.int32) for group in groups for row in group]
    window_steps = -(-settings.window_frames // settings.step_frames)
    return {
        "references": [(row.tolist(), 1 / max(float(np.linalg.norm(row)), 1)) for row in rows],
        "reference_starts": [0, *accumulate(map(len, groups))],
        "everyday_references": len(groups[-1]),
        "embedding_steps": min(references.embedding_steps, window_steps) if references else window_steps,
        "label_names": [list(short_name(label).encode()) for label in settings.labels],
    }
