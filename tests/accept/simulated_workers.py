"""A real matchmaker whose workers are simulated. Each call to one is a real Ray call, to an actor that plays many."""

import asyncio
import time
from itertools import count
from types import SimpleNamespace

from agora_ray.bundle import load_bundle
from agora_ray.server.actors.matchmaker import MatchmakerActor
from agora_ray.server.control import supervisor
from agora_ray.server.messages import GatewayReport, Presence, RendererReport, Report
from agora_ray.server.session.saves import save_world
from agora_ray.world.directing import create_world
from agora_ray.world.worlds import rules_of

RENDERERS_PER_NODE, CORES = 4, 12
VIEW_SECONDS, WORLD_SECONDS, CONNECTION_SECONDS = 0.0053, 0.003, 0.0025


class Workers:
    """Each method takes a worker's name and its node first. A session reports a real save, which always changes."""

    def __init__(self):
        bundle = load_bundle()
        self.save = save_world(create_world(rules_of(bundle.spec, bundle.levels), 0, None, 4, None), {})
        self.bundles, self.sessions, self.clients, self.numbers = {}, {}, {}, count()

    async def report(self, name, node, wait):
        await asyncio.sleep(wait)
        news = None
        if name.startswith("renderer"):
            news = RendererReport(VIEW_SECONDS)
        elif name.startswith("simulation"):
            news = WORLD_SECONDS
        elif name.startswith("gateway"):
            present = [Presence(connection, player, 0.0) for connection, player in self.clients.get(name, {}).items()]
            news = GatewayReport(present, {}, False, CONNECTION_SECONDS)
        elif name in self.sessions:
            news = self.sessions[name], self.save | {"tick": next(self.numbers)}
        return Report({"node": node, "cores": CORES}, self.bundles.get(name, set()), 0.0, news)

    async def load(self, name, node, bundle):
        self.bundles[name] = {bundle.id}

    async def open(self, name, node, session, *arguments):
        self.sessions[name] = session

    async def accept(self, name, node, claim, offer):
        connection = str(next(self.numbers))
        self.clients.setdefault(name, {})[connection] = claim.player
        return connection, "an answer"

    async def dismiss(self, name, node, dropped, evicted):
        for connection in dropped:
            self.clients[name].pop(connection, None)

    async def hand_over(self, name, node):
        return self.save

    async def ignore(self, *arguments):
        pass


class Handle:
    def __init__(self, workers, name, node):
        self.workers, self.name, self.node = workers, name, node

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        target = getattr(self.workers, method if hasattr(Workers, method) else "ignore")
        return SimpleNamespace(remote=lambda *arguments: target.remote(self.name, self.node, *arguments))


class Matchmaker(MatchmakerActor):
    def __init__(self, options, workers):
        renderers = count()

        def spawn(*arguments, name, label_selector=None, **options):
            name = name.rpartition("/")[2]
            if name.startswith("renderer"):
                return Handle(workers, name, f"node {next(renderers) // RENDERERS_PER_NODE}")
            return Handle(workers, name, *label_selector.values())

        supervisor.spawn = spawn
        supervisor.ray = SimpleNamespace(kill=lambda handle: None, util=supervisor.ray.util)
        super().__init__(options)

    async def processor_seconds(self):
        return time.process_time()
