"""The autoscaler and the router, on a simulated cluster."""

from collections import Counter
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.server.control.autoscaler import Autoscaler
from agora_ray.server.control.registry import ROLES, Registry, WorkerRecord
from agora_ray.server.control.routing import Router, count_load
from agora_ray.server.control.sizing import PoolConfig
from agora_ray.server.matchmaking.lobby import Lobby, MatchmakingConfig
from agora_ray.server.matchmaking.tokens import TokenSigner
from agora_ray.server.protocol import TicketRequest


class Fleet:
    """Nodes of two GPUs. A worker is warm one iteration after it is asked for, and clients reconnect at once."""

    def __init__(self, nodes="abc", view_seconds=0.02, cores=16, **pool):
        pool = {"min_renderers": 1, "max_renderers": 6, "min_players": 0, "shrink_seconds": 5} | pool
        self.registry = Registry(PoolConfig(**pool), 1 / 15)
        self.autoscaler = Autoscaler(self.registry)
        self.lobby = Lobby(MatchmakingConfig(linger_seconds=0), TokenSigner(b"k" * 32), "", "")
        self.nodes, self.view_seconds = list(nodes), view_seconds
        self.cores, self.world_seconds, self.connection_seconds = cores, 0.001, 0.0025
        self.now = 0
        self.names = map(str, count())

    def join(self, players, **request):
        return [self.lobby.submit(next(self.names), TicketRequest(**request), self.now) for _ in range(players)]

    def count_by_node(self, role):
        return Counter(worker.node for worker in self.registry.select(role) if worker.node)

    def run(self, iterations=30):
        """Returns the last plan."""
        registry, lobby = self.registry, self.lobby
        for _ in range(iterations):
            self.now += 1
            self._schedule_workers()
            registry.update_nodes(self.now)
            registry.update_costs(len(lobby.seated), len(lobby.sessions))
            lobby.reset_deadlines(self.now)
            lobby.update(registry.capacity(), {}, self.now)
            router = Router(registry, lobby.sessions.values())
            self._connect_players(router)
            router.rebalance()
            unplaced = self._place_sessions(router)
            load = count_load(lobby.sessions.values())
            ended = [worker for worker in registry.select("session") if worker.session_id and not load[worker.name]]
            plan = self.autoscaler.plan(self.now, lobby.demand(), len(lobby.sessions), unplaced, load)
            for worker in (*plan.stop, *ended):
                registry.workers.pop(worker.name, None)
            for role, node in plan.start:
                name = next(self.names)
                registry.workers[name] = WorkerRecord(name, role, node)
        return plan

    def _schedule_workers(self):
        for worker in self.registry.workers.values():
            if worker.node is None:
                used = self.count_by_node("renderer")
                free = (node for node in self.nodes if used[node] < 2 and node not in self.registry.cordoned)
                worker.node = next(free, None)
            if worker.node:
                worker.process = {"cores": self.cores}
                costs = self.view_seconds, self.world_seconds, self.connection_seconds, 0
                worker.unit_seconds = dict(zip(ROLES, costs, strict=True))[worker.role]

    def _connect_players(self, router):
        for ticket in self.lobby.seated.values():
            if ticket.gateway not in self.registry.workers or router.must_reconnect(ticket):
                router.assign_renderer(self.lobby.sessions[ticket.claim.session], ticket)
                if gateway := router.choose_gateway(ticket):
                    ticket.gateway = gateway.name
                    self.lobby.connect(ticket, self.now)

    def _place_sessions(self, router):
        unplaced = 0
        for session in self.lobby.sessions.values():
            current = self.registry.get(session.worker)
            if current is None or self.registry.is_leaving(current):
                if spare := router.choose_session_worker(session, urgent=current is None):
                    spare.session_id, session.worker = session.id, spare.name
                unplaced += spare is None
        return unplaced


def test_players_are_admitted_by_measured_time_and_the_rest_queue():
    fleet = Fleet(max_renderers=2)
    fleet.join(9)
    fleet.run()
    assert (len(fleet.lobby.seated), len(fleet.lobby.queue)) == (4, 5)  # 80% of 67 ms holds two views of 20.
    fleet.view_seconds = 0.01
    fleet.run()
    assert not fleet.lobby.queue


def test_a_slow_machine_still_seats_one_session_unless_told_not_to():
    for min_players, seated in ((4, 4), (0, 1)):
        fleet = Fleet(view_seconds=0.1, max_renderers=1, min_players=min_players)
        fleet.join(5)
        fleet.run()
        assert len(fleet.lobby.seated) == seated


def test_a_fleet_takes_a_view_off_a_renderer_that_keeps_up_only_at_half_size():
    fleet = Fleet(view_seconds=0.013, spares=0)
    tickets = fleet.join(4)
    fleet.run()
    fleet.view_seconds = 0.016  # Four fit in an update, but not in `pool.load` of it.
    fleet.run()
    (name,) = {ticket.renderer for ticket in tickets}
    fleet.registry.workers[name].downscaling = True
    fleet.run()
    assert sorted(Counter(ticket.renderer for ticket in tickets).values()) == [1, 3]


def test_dedicated_placement_gives_each_view_a_renderer_and_keeps_a_spare():
    fleet = Fleet(placement="dedicated", view_seconds=0.001)
    tickets = fleet.join(4)
    fleet.run()
    assert (len({ticket.renderer for ticket in tickets}), fleet.count_by_node("renderer").total()) == (4, 5)
    assert len(fleet.count_by_node("simulation")) == 2


def test_only_a_node_with_nobody_on_it_is_given_back():
    fleet = Fleet()
    tickets = [ticket for room in "xyz" for ticket in fleet.join(3, room=room)]
    fleet.run()
    assert fleet.count_by_node("gateway").keys() == set("abc")
    staying = tickets[-1]
    before = staying.renderer, staying.gateway
    for ticket in tickets[:-1]:
        fleet.lobby.cancel(ticket, fleet.now)
    fleet.run(2)
    assert fleet.count_by_node("renderer").total() == 6, "not before shrink_seconds"
    fleet.run()
    assert ((staying.renderer, staying.gateway), fleet.count_by_node("renderer").total()) == (before, 2)
    assert len({worker.node for worker in fleet.registry.workers.values()}) < 3


def test_a_drain_waits_for_room_and_a_terminating_node_does_not():
    fleet = Fleet("ab", min_renderers=4, max_renderers=4)
    tickets = fleet.join(8)
    fleet.run()
    fleet.registry.drained.add("a")
    fleet.run()
    assert fleet.count_by_node("renderer")["a"] == 2
    fleet.registry.terminating.add("a")
    fleet.run()
    assert "a" not in {worker.node for worker in fleet.registry.workers.values()}
    assert set(Counter(ticket.renderer for ticket in tickets).values()) == {4}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["join", "join", "leave", "kill", "node", "drain"]), st.integers(0, 99))))
def test_after_any_failures_the_fleet_converges_with_everyone_served(steps):
    fleet = Fleet()
    registry, lobby = fleet.registry, fleet.lobby
    for action, number in steps:
        node = fleet.nodes[number % 3]
        if action == "join":
            fleet.join(number % 3 + 1, room=str(number % 4))
        elif action == "leave" and lobby.seated:
            lobby.cancel(list(lobby.seated.values())[number % len(lobby.seated)], fleet.now)
        elif action == "kill" and registry.workers:
            del registry.workers[list(registry.workers)[number % len(registry.workers)]]
        elif action == "node":
            registry.workers = {name: worker for name, worker in registry.workers.items() if worker.node != node}
            registry.drained.discard(node)
            fleet.nodes[number % 3] += "'"
        elif action == "drain":
            registry.drained = {node}
        fleet.run(number % 4 + 1)
    fleet.run(60)
    assert fleet.run(1) == ([], [])
    assert registry.can_serve()
    for session in lobby.sessions.values():
        workers = {session.worker, session.simulation}
        workers |= {name for ticket in session.seats.values() for name in (ticket.renderer, ticket.gateway)}
        assert workers <= registry.workers.keys()
    assert max(fleet.count_by_node("gateway").values()) == 1


def test_a_node_gets_more_gateways_as_it_fills_and_seats_nobody_that_they_cannot_carry():
    fleet = Fleet(nodes="a", view_seconds=0.001, cores=6, min_renderers=2, max_renderers=2)
    fleet.connection_seconds = 0.005
    fleet.run(3)
    assert (fleet.registry.capacity(), fleet.count_by_node("gateway")) == (10, {"a": 1})
    tickets = fleet.join(70)
    assert len(fleet.lobby.seated) == 10
    fleet.run()
    assert list(Counter(ticket.gateway for ticket in fleet.lobby.seated.values()).values()) == [10] * 3
    for ticket in tickets[::-1]:
        fleet.lobby.cancel(ticket, fleet.now)
    fleet.run()
    assert fleet.count_by_node("gateway") == {"a": 1}


def test_slow_worlds_get_more_simulations_and_limit_the_seats_of_those_who_share_none():
    for rooms, seated in ((24, 8), (6, 24)):
        fleet = Fleet(nodes="a", view_seconds=0.001, min_renderers=2, max_renderers=2, spares=0)
        fleet.world_seconds = 0.013
        fleet.run(3)
        for player in range(24):
            fleet.join(1, room=str(player * rooms // 24))
        fleet.run()
        assert (len(fleet.lobby.seated), fleet.count_by_node("simulation")) == (seated, {"a": 2})


def test_renderers_that_share_few_cores_with_the_rest_seat_fewer():
    for cores, seats in ((16, 10), (2, 6)):  # Beside its view's 10 ms, a player takes 6.
        fleet = Fleet(nodes="a", view_seconds=0.01, cores=cores, min_renderers=2, max_renderers=2)
        fleet.run()
        assert fleet.registry.capacity() == seats


def run_with_broken_gpus(fleet, broken, iterations=40):
    """Returns how many renderers were started. Workers on the `broken` nodes fail once they are scheduled."""
    started = 0
    for _ in range(iterations):
        started += [role for role, _ in fleet.run(1).start].count("renderer")
        for worker in fleet.registry.workers.values():
            if worker.node and worker.node in broken and worker.role in ("renderer", "simulation"):
                worker.gpu_error = "no CUDA"
    return started


def test_failed_renderers_take_no_players_are_not_replaced_and_go_first_when_demand_falls():
    fleet = Fleet(nodes="abcdef", max_renderers=12, spares=0)
    run_with_broken_gpus(fleet, "bcdef")
    tickets = fleet.join(8)
    assert run_with_broken_gpus(fleet, "bcdef") == 3
    assert (len(fleet.lobby.seated) >= 4, fleet.registry.capacity(), fleet.registry.faulty) == (True, 4, {"b"})
    assert [worker.role for worker in fleet.registry.workers.values() if worker.node == "b"] == ["renderer"] * 2
    assert run_with_broken_gpus(fleet, "bcdef") == 0
    assert fleet.registry.gpu_error() is None

    for ticket in tickets:
        fleet.lobby.cancel(ticket, fleet.now)
    run_with_broken_gpus(fleet, "bcdef")
    assert fleet.count_by_node("renderer") == {"a": 1}


def test_draining_the_node_has_its_renderers_replaced():
    fleet = Fleet(min_renderers=4, max_renderers=4)
    run_with_broken_gpus(fleet, "b")
    fleet.registry.drained.add("b")
    run_with_broken_gpus(fleet, "b")
    assert fleet.count_by_node("renderer") == {"a": 2, "c": 2}


def test_a_server_with_no_gpu_that_works_knows_the_cause():
    fleet = Fleet(nodes="a", min_renderers=4)
    run_with_broken_gpus(fleet, "a")
    assert fleet.registry.gpu_error() == "no CUDA"
