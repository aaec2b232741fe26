"""What `witness verify` makes of the chain of lines in some day files."""

from witness.verify.feeds import read_feeds
from witness.verify.forks import ForkFinder
from witness.verify.report import Report


def counted(registry, path):
    [chain] = read_feeds([path], (), (), ForkFinder(registry.pin, Report())).chains.values()
    assert not chain.fault
    return chain.lines
