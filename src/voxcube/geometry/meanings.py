"""Which class of a street a dataset's own name for a class stands for."""

import re

# The first pattern that matches whole words of a name decides.
_MEANINGS = {
    "noise": "noise|outlier|artefact|virtual point|temporal exclusion|vehicle ego",
    "unlabelled": r"^\d+$|unlabell?ed|unclassified|never classified|undefined|unknown|overlap",
    "pole": "pole|(?<!bus )signs?|traffic light|bollard|tower|street ?light|lamp ?post",
    "other": "rack|cone|barrel|wire",
    "person": "person|pedestrian|human|rider|(bi|motor)?cyclist|signaler",
    "vehicle": "vehicle|cars?|truck|bus|van|trailer|bicycle|motorcycle|on rails|tram",
    "road": "road|parking|lane|driveable|bridge deck|crosswalk",
    "sidewalk": "sidewalk|curb|kerb|pavement",
    "vegetation": "vegetation|trees?|trunk|bush|hedge",
    "terrain": "terrain|ground|grass|walkable|water|snow|rail|flat other",
    "fence": "fence|barrier|guard ?rail",
    "building": "buildings?|manmade|wall|roof|facade|house",
}


def meaning_of(name: str) -> str | None:
    """One of `SCENE_CLASSES`, `noise` or `unlabelled`; None for a name that is not known."""
    words = " ".join(re.findall(r"[a-z\d]+", name.lower()))
    return next((key for key, known in _MEANINGS.items() if re.search(rf"\b({known})\b", words)), None)
