"""What is public is promised for good, so a change to it must be made on purpose."""

import inspect
import json
from inspect import signature
from pathlib import Path

import prevspark
from prevspark.api.backtest import Backtest
from prevspark.api.errors import ErrorTables
from prevspark.cli.main import all_commands
from prevspark.prevalence.methods import STATUS_CODES
from prevspark.simulate.reviews import simulate_reviews
from prevspark.simulate.votes import votes_table
from prevspark.spark import prevalence_table

PROMISED = Path(__file__).parents[1] / "fixtures" / "public.json"


def described(member):
    if inspect.isfunction(member):
        plain = [
            each.replace(annotation=each.empty) for each in signature(member).parameters.values()
        ]
        return str(inspect.Signature(plain))
    own = vars(member) if inspect.isclass(member) else ()
    return sorted(
        name for name in {*own, *getattr(member, "__annotations__", ())} if name[0] != "_"
    )


def surface():
    from prevspark import plots

    members = {name: getattr(prevspark, name) for name in prevspark.__all__}
    members |= {f"plots.{name}": getattr(plots, name) for name in plots.__all__}
    members |= {
        each.__name__: each for each in (Backtest, ErrorTables, simulate_reviews, votes_table)
    }
    found = {"prevalence table": prevalence_table.COLUMNS, "statuses": sorted(STATUS_CODES)}
    found |= {name: described(member) for name, member in members.items()}
    return found | {
        f"prevspark {name}": " ".join(f"--{option.name}" for option in command.options)
        for name, command in all_commands().items()
    }


def test_the_public_surface_is_the_recorded_one():
    assert surface() == json.loads(PROMISED.read_text())
