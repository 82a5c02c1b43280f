"""A finding whose figures are hidden still gets a sentence, too coarse to give a count away."""

import math

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.report import words

NAMELESS = "A finding concerns a group that is too small to name."


def veiled(summary: Summary, gap: Line, hide_below: int) -> Line:
    """`summary` has nothing hidden. The result may be shown."""
    pair = group_of(gap), Group(gap["attribute"], gap["reference"])
    if any(summary.figures[group, "people"]["value"] < hide_below for group in pair):
        return dict.fromkeys(("attribute", "group", "reference", "metric"), "") | {
            "sentence": NAMELESS
        }
    metric = summary.metrics[gap["metric"]]
    way = "higher" if gap["difference"] > 0 else "lower"
    subject = metric["words"] if (pair[0], gap["metric"]) in summary.figures else words.CURVE
    sentence = f"The {subject} is {way} for {words.group_name(pair[0])} than for {pair[1].label}"
    # In groups this large, a whole percentage point spans more people than any hidden count.
    if min(gap["people"], gap["reference_people"]) >= 100 * hide_below:
        sentence += _rough_size(gap, metric["kind"] == "rate")
    keys = {key: gap[key] for key in ("attribute", "group", "reference", "metric")}
    return keys | {"sentence": f"{sentence}."}


def _rough_size(gap: Line, is_rate: bool) -> str:
    if is_rate:
        return f", by about {abs(100 * gap['difference']):.0f} points"
    if gap["ratio"] and math.isfinite(gap["ratio"]):
        return f", at about {gap['ratio']:.2g} times"
    return ""
