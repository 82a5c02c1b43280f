"""GAM Coach's interface over the exact engine. docs/gam-coach.md lists the differences."""

from recourse_engine.gamcoach.coach import GAMCoach
from recourse_engine.gamcoach.counterfactuals import Counterfactuals
from recourse_engine.gamcoach.export import get_model_data

__all__ = ["Counterfactuals", "GAMCoach", "get_model_data"]
