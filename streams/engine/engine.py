"""One cluster's state and advice. The worker, `analyze` and `backtest` all drive this."""

import math
from collections import Counter

from streams import packing
from streams.cluster.indexer import Indexer
from streams.cluster.inventory import Inventory
from streams.cluster.pods import Pod
from streams.cluster.snapshot import Snapshot
from streams.decoding.batch import Batch
from streams.engine.advisors import Advisors
from streams.engine.ledger import HEARTBEAT_SECONDS, Ledger, Publication, hour_of
from streams.packing import Packed
from streams.settings import Settings
from streams.units import DAY, HOUR
from streams.view import Sections, View
from streams.windows.history import EVERYTHING, History


class Engine:
    def __init__(self, cluster: str, settings: Settings, placements: bool = False) -> None:
        self.cluster = cluster
        self.since = math.inf
        """The time of the first event."""
        self.now = 0.0
        """The time of the newest."""
        self.pods_refused = False
        """Whether the scheduler has refused a pod since the last plan, which should then not wait for a sweep."""
        self.ledger = Ledger()
        self.history = History(settings.history, by_minute=settings.replicas.strategy == "crane")
        self._settings, self._placements = settings, placements
        self._inventory = Inventory()
        self._indexer = Indexer(self._inventory, settings.history.group_label)
        self._advisors: Advisors | None = None
        self._objects_changed_from = 0.0
        self._unconfirmed: set[str] = set()
        self._swept_at = 0.0
        self._expired_to = 0

    def add(self, batch: Batch) -> Counter[tuple[str, str]]:
        """Returns how many samples and objects met each outcome."""
        outcomes: Counter[tuple[str, str]] = Counter()
        for seen in batch.sightings:
            if not self._inventory.add(seen, self._settings.history.max_objects):
                outcomes["object", "over_limit"] += 1
                continue
            outcomes["object", "used"] += 1
            self.pods_refused |= isinstance(seen.object, Pod) and _refused(seen.object)
            self.since, self.now = min(self.since, seen.time), max(self.now, seen.time)
            self._objects_changed_from = min(self._objects_changed_from, seen.time)
        if batch.samples:
            outcomes.update({("sample", name): count for name, count in self.history.add(batch.samples).items()})
            self.since, self.now = min(self.since, batch.samples.time.min()), max(self.now, self.history.newest)
            if self.history.overfull:
                self.history.settle(self._indexer.snapshot())
        outcomes["sample", "never_owned"], self.history.forgotten = self.history.forgotten, 0
        return +outcomes

    def _settle(self) -> Snapshot:
        """Objects expire only here, at a sweep: in a backlog, a deletion must outlast the slowest partition."""
        self.history.settle(snapshot := self._indexer.snapshot())  # samples meet their pods before those are forgotten
        first_hour = int(self.now // HOUR) - self._settings.history.days * DAY // HOUR
        if first_hour <= self._expired_to:
            return snapshot
        self._expired_to = first_hour
        self.ledger.close(first_hour)
        self._inventory.expire(first_hour * HOUR)
        return self._settle()

    def view(self, settled: bool = True) -> View:
        snapshot, first_hour = self._settle(), self._expired_to
        since, changed = float(self.since), self._objects_changed_from
        exact = settled or self.now // HEARTBEAT_SECONDS > self._swept_at // HEARTBEAT_SECONDS
        return View(self.cluster, self.now, since, first_hour, snapshot, self.history, changed, exact, settled)

    def advise(self, settled: bool) -> Sections:
        if not self.now:
            return {}
        view = self.view(settled)
        sections = self._advisors_now().advise(view)
        # What new advisors leave out is gone. They may take until the input settles to get through past hours.
        gone = {name for name in self._unconfirmed - sections.keys() if settled or "/" not in name}
        sections |= {name: {} for name in sorted(gone) if (hour_of(name) or view.first_hour) >= view.first_hour}
        self._unconfirmed -= sections.keys()
        self.pods_refused = False
        self._swept_at, self._objects_changed_from, self.history.changed_from = self.now, math.inf, math.inf
        return sections

    def _advisors_now(self) -> Advisors:
        if self._advisors is None:
            self._advisors, self._unconfirmed = Advisors(self._settings, self._placements), set(self.ledger.sections)
        return self._advisors

    def size(self) -> Sections:
        """Only the sizing advice of a sweep."""
        if not self.now:
            return {}
        view = self.view(settled=False)
        sections = self._advisors_now().size(view)
        self._unconfirmed -= sections.keys()
        return sections

    def plan(self) -> Sections:
        """Only the placement advice of a sweep."""
        self.pods_refused = False
        return self._advisors.plan(self.view(settled=False)) if self._advisors else {}

    def sweep(self, settled: bool) -> list[Publication]:
        """What to publish now. Once the input has `settled`, that is everything that differs at all."""
        return list(self.ledger.news(self.advise(settled), self.now, settled))

    def start_over(self) -> None:
        """Makes the next sweep work everything out anew."""
        self._advisors, self._expired_to = None, 0
        self._swept_at, self._objects_changed_from, self.history.changed_from = 0.0, 0.0, EVERYTHING

    def save(self) -> dict[str, Packed | None]:
        """The parts of the state that changed since the last call; None for one that is gone."""
        parts: dict[str, Packed | None] = {"clock": packing.pack((float(self.since), self.now))}
        for owner, saved in (("objects", self._inventory), ("usage", self.history), ("ledger", self.ledger)):
            parts |= {f"{owner}/{name}": part for name, part in saved.save().items()}
        return parts

    def load(self, name: str, part: Packed) -> None:
        match name.split("/", 1):
            case ["objects", inner]:
                self._inventory.load(inner, part)
            case ["usage", inner]:
                self.history.load(inner, part)
            case ["ledger", inner]:
                self.ledger.load(inner, part)
            case _:
                self.since, self.now = packing.unpack(part, tuple[float, float])


def _refused(pod: Pod) -> bool:
    return not pod.spec.node_name and any(condition.reason == "Unschedulable" for condition in pod.status.conditions)
