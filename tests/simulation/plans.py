"""What a seed is about: who the witnesses are, how each is set up, and how likely each step is.

A seed that mixed everything would seldom get far with anything. So one kind has a network of witnesses and a
registry that plays them off, and the other has one witness whose machine is in trouble.
"""

from dataclasses import dataclass

from tests.simulation import misbehaviour as bad
from tests.simulation import mishaps, operating, routine

NETWORKS = ({"a": "b", "b": "a"}, {"a": "b", "b": "ac", "c": "b"}, {"a": "bc", "b": "ac", "c": "ab"})
PUBLISHERS = ((), ("command",), ("git",), ("git",), ("git", "command"), ("git", "runner"))

_FORKS = (bad.fork, bad.rewrite, bad.flash, bad.race, bad.break_chain, operating.resolve)
_OF_A_NETWORK = {
    routine.grow: 8, routine.poll: 8, routine.gossip: 5, routine.round: 2, routine.wait: 2,
    routine.midnight: 1, routine.push: 6, routine.partition: 2, routine.jump: 1, routine.crash: 2,
    routine.overlap: 2, routine.interrupt: 2, bad.fork: 3, bad.switch: 1, bad.roll_back: 1, bad.fault: 2,
    bad.lie: 2, bad.flash: 1.5, bad.break_chain: 0.3, operating.resolve: 0.5, mishaps.back_up: 1,
    mishaps.restore_store: 0.7, mishaps.lose_store: 0.7, mishaps.restore_folder: 0.6, operating.end_stop: 3,
}  # fmt: skip
_OF_A_MACHINE = {
    routine.advance: 10, routine.push: 6, routine.gossip: 2, routine.round: 1, routine.read: 1,
    routine.crash: 2, routine.restart: 0.5, routine.midnight: 1, routine.jump: 0.5, routine.peer_down: 2,
    routine.overlap: 0.5, routine.publisher_down: 1.5, bad.rewrite: 1, bad.race: 0.4, bad.flash: 0.6,
    operating.resolve: 1, mishaps.back_up: 2, operating.end_stop: 5, operating.retire: 0.4,
}  # fmt: skip
_MISHAPS = (
    *(mishaps.restore_folder, mishaps.restore_store, mishaps.restore_files, mishaps.lose_store),
    *(mishaps.lose_files, mishaps.lose_store_beside_old_files, mishaps.start_twin, mishaps.flip_bit),
    *(mishaps.restore_database, mishaps.restore_files_in_use),
)


@dataclass
class Plan:
    honest: bool  # no log forks
    peers: dict  # by witness
    options: dict  # by witness
    weights: dict  # by step
    steps: int
    actors: str  # the witnesses to whom the steps happen


def draw(random):
    plan = _network(random) if random.random() < 0.3 else _machine(random)
    for step in _FORKS if plan.honest else ():
        plan.weights.pop(step, None)
    if not plan.options["a"] & {"notes", "log"}:
        del plan.weights[routine.push]
    return plan


def _some(random, **chances):
    return {option for option, chance in chances.items() if random.random() < chance}


def _network(random):
    peers, shared, options = random.choice(NETWORKS), _some(random, notes=0.35, page=0.05), {}
    for name in peers:
        feed = f"feed:{random.choice([other for other in peers if other != name])}"
        options[name] = {"mallory"} | shared | _some(random, mirror=0.7, **{feed: 0.3})
    malice, weights = random.random(), dict(_OF_A_NETWORK)
    if malice > 0.85:  # a fork that is shown only once: any other would make up for a node that forgot it
        others = {*_FORKS, *_MISHAPS, bad.switch, bad.roll_back, bad.lie, bad.fault} - {bad.flash}
        weights = {step: weight for step, weight in weights.items() if step not in others}
    return Plan(malice < 0.35, peers, options, weights, 30, "".join(peers))


def _machine(random):
    peers = random.choice(({"a": ""}, NETWORKS[0]))
    ours = {*random.choice(PUBLISHERS)} | _some(random, mirror=0.2, subscriber=0.4, read_back=0.5)
    dialects = set() if "runner" in ours else _some(random, notes=0.3, log=0.3)
    possible = [*_MISHAPS, *(mishaps.clone_afresh, mishaps.unpack_over_clone) * ("git" in ours)]
    weights = _OF_A_MACHINE | dict.fromkeys(random.sample(possible, 3), 2)
    if "runner" in ours:
        weights[mishaps.clone_afresh] = 5
    options = {"a": ours | dialects, "b": dialects}
    return Plan(random.random() < 0.3, peers, options, weights, 16, "a")
