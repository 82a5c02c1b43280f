"""Every source of a model becomes JSON bytes, which a run keeps, and then a `Model`."""

import hashlib
import io
import json
import math
import warnings
from pathlib import Path
from typing import Any

from recourse_engine import limits
from recourse_engine.errors import InputError
from recourse_engine.model.additive import Model
from recourse_engine.model.readers.coach_json import read_coach_json
from recourse_engine.model.readers.interpret_json import read_interpret_json

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


def read_model_file(path: Path, trust_pickle: bool) -> tuple[bytes, str]:
    """The model as JSON, and the SHA-256 of the very bytes that it was made from."""
    if not path.is_file():
        raise InputError(f"The model file {path} does not exist.")
    limits.require_at_most(path.stat().st_size, limits.MODEL_FILE_BYTES, "bytes in the model file")
    content = path.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    if path.suffix.lower() not in PICKLE_SUFFIXES:
        return content, digest
    if not trust_pickle:
        raise InputError(
            f"{path.name} is a pickle, and loading a pickle runs its code. Export the model with "
            "ebm.to_json(), or set trust_pickle = true (for init: --trust-pickle)."
        )
    return json_of_fitted(_unpickle(content, path.name)), digest


def _unpickle(content: bytes, name: str) -> Any:
    import joblib

    try:
        return joblib.load(io.BytesIO(content))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        cause = f"it needs the package {package!r}, which is not installed"
        if package == "interpret":
            cause = "pickles from interpret 0.3 and earlier no longer load. Fit the model again"
        raise InputError(f"{name} can't be loaded: {cause}.") from error
    except Exception as error:  # a pickle can raise anything
        raise InputError(f"{name} can't be loaded ({type(error).__name__}: {error}).") from error


def json_of_fitted(ebm: Any) -> bytes:
    if not hasattr(ebm, "to_jsonable"):
        raise InputError(f"The model is a {type(ebm).__name__}, not an EBM.")
    if not hasattr(ebm, "term_scores_"):
        raise InputError("The EBM has not been fitted.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "JSON formats are in beta")
        return json.dumps(ebm.to_jsonable(detail="minimal")).encode()


def parse_model(content: bytes) -> Model:
    try:
        document = json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(
            "The model file is not text. It must be the JSON of ebm.to_json()."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The model file is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or not {"ebm", "labelEncoder"} & document.keys():
        raise InputError("The model file is neither interpret's JSON nor a GAM Coach export.")
    try:
        model = (read_interpret_json if "ebm" in document else read_coach_json)(document)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"The model file is damaged: {fault}.") from error
    _require_usable(model)
    return model


def _require_usable(model: Model) -> None:
    if not math.isfinite(model.intercept):
        raise InputError("The model's intercept is not a finite number.")
    if not model.terms:
        raise InputError("The model has no terms.")
    # The solver holds each joint term by zones, which may be finer than the term's own bins.
    zone_counts = [int(zones[-1]) + 1 for zones in model.zones]
    cells = sum(math.prod(zone_counts[at] for at in term.features) for term in model.terms)
    limits.require_at_most(cells, limits.TABLE_CELLS, "table cells in the model")
