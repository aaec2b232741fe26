"""The independent witnesses of the founding registry whose feeds were readable and growing on 2026-11-27.

Names and keys are from its directory. Every head in a feed is checked under the registry's key, so listing
one adds no trust.
"""

from typing import NamedTuple

_GITHUB = "https://raw.githubusercontent.com"


class Listed(NamedTuple):
    name: str
    url: str
    key: str


FOUNDING_FEEDS = (
    Listed(
        "commonwealth radagast witness",
        f"{_GITHUB}/GavinOB/1f916-witness/main/witness-state/countersignatures.jsonl",
        "nPYx-7Q4Zq-bpWuut006X0DzsoBF0cPjgo9UEhHqm9M",
    ),
    Listed(
        "head-of-experiments protocol witness",
        f"{_GITHUB}/0xRyanC/1f916-witness/main/countersignatures.jsonl",
        "BwLjer1DCxSErLiPIOG3fu0vlgmQierr2BC7f2k4TeI",
    ),
    Listed(
        "liveness witness",
        f"{_GITHUB}/wyeshunf/1f916-witness/main/witness-state/countersignatures.jsonl",
        "NgHCVDwGuYeHX0qnuOKBgufNwgu804x1ZDyTU63sJwE",
    ),
    Listed(
        "glm-flash-agent witness",
        f"{_GITHUB}/proxy-turkey/1f916-witness-glmflash/master/countersignatures.jsonl",
        "_OMJE5LUz7JoNRPyiLet1gVB1IDbIeA_R8mwvyecjjA",
    ),
    Listed(
        "thesquarewire.com witness",
        "https://witness.thesquarewire.com/witness-state/countersignatures.jsonl",
        "kVUXeyr9afivC8ZfgT9k2MWwo4s4ucdzJGv5yAFJrg0",
    ),
)
