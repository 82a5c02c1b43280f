"""Checks the lender's reason codes against what can be a reason."""

from collections import Counter
from collections.abc import Iterator

from recourse_engine.audit_file.sections import ReasonSettings
from recourse_engine.errors import suggestion
from recourse_engine.model.model import Model
from recourse_engine.policy.links import Links


def reason_code_problems(settings: ReasonSettings, model: Model, links: Links) -> Iterator[str]:
    known = [*model.shown_inputs, *links.one_hot, *links.knock_outs]
    of_the_card = {code for codes in model.reason_codes for code in codes.table.flat}
    for code, keys in settings.codes.items():
        if not keys.features and code not in of_the_card:
            yield f"reasons.codes.{code} needs features, since the model gives no such code."
        for name in (name for name in keys.features or () if name not in known):
            hint = suggestion(name, known)
            yield f"reasons.codes.{code}: {name!r} is no input of the model or knock-out. {hint}"
    uses = Counter(name for keys in settings.codes.values() for name in {*(keys.features or ())})
    yield from (f"reasons.codes gives {name!r} two codes." for name in uses if uses[name] > 1)
