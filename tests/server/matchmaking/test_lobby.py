import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.errors import ApiError
from agora_ray.server.matchmaking.lobby import Lobby, MatchmakingConfig
from agora_ray.server.matchmaking.tickets import new_ticket_id
from agora_ray.server.matchmaking.tokens import LIFETIME_SECONDS, Claim, TokenSigner
from agora_ray.server.protocol import TicketRequest
from agora_ray.world.state import SEATS

TOKENS = TokenSigner(b"k" * 32)


def new_lobby(capacity=8, seats=SEATS, **config):
    lobby = Lobby(MatchmakingConfig(**config), TOKENS, "meadow", "first", seats)
    lobby.update(capacity, {}, 0)
    return lobby


def submit(lobby, now=0, **request):
    return lobby.submit(new_ticket_id(), TicketRequest(**request), now)


def test_a_token_is_good_only_here_unchanged_and_for_a_day():
    claim = Claim("s", 1, "p")
    token = TOKENS.issue(claim, 0)
    assert TOKENS.verify(token, LIFETIME_SECONDS - 1) == claim
    other_seat = TOKENS.issue(claim._replace(seat=2), 0).rpartition(".")[0] + "." + token.rpartition(".")[2]
    other_server = TokenSigner(b"x" * 32).issue(claim, 0)
    for bad, now in [(token, LIFETIME_SECONDS), (other_server, 0), (other_seat, 0), ("é\ud800", 0)]:
        with pytest.raises(ApiError, match="new ticket"):
            TOKENS.verify(bad, now)


def test_strangers_join_the_fullest_session_in_their_environment():
    lobby = new_lobby()
    meadow, crypt, again = submit(lobby), submit(lobby, environment="crypt"), submit(lobby, environment="crypt")
    assert meadow.claim.session != crypt.claim.session == again.claim.session == submit(lobby).claim.session


@pytest.mark.parametrize("seats", [1, 2, 3])
def test_a_session_has_as_many_seats_as_its_game(seats):
    lobby = new_lobby(seats=seats)
    strangers = [submit(lobby).claim for _ in range(seats + 1)]
    assert [claim.seat for claim in strangers] == [*range(seats), 0]
    assert strangers[0].session == strangers[-2].session != strangers[-1].session
    friends = [submit(lobby, room="friday") for _ in range(seats + 1)]
    assert [ticket.state for ticket in friends] == ["matched"] * seats + ["queued"]


def test_a_public_sessions_invitation_leads_into_it():
    lobby = new_lobby()
    player = lobby.describe(submit(lobby))
    assert submit(lobby, room=player["room"]).claim.session == player["session"]


def test_a_position_counts_only_those_who_wait_for_the_same_thing():
    lobby = new_lobby(capacity=3, seats=2)
    for room in ("friday", "friday", None):
        submit(lobby, room=room)
    waiting = [submit(lobby, **each) for each in ({"room": "friday"}, {}, {"party": "us", "party_size": 2}, {})]
    places = [(each["waits_for"], each["position"]) for each in map(lobby.describe, waiting)]
    assert places == [("room", 1), ("server", 1), ("party", 1), ("server", 2)]


def test_a_room_starts_where_its_host_chose_whoever_comes_first():
    lobby = new_lobby()
    lobby.choose_environment("friday", "crypt")
    assert lobby.describe_room("friday") == {"players": [], "environment": "crypt", "started": False}
    submit(lobby, room="friday", name="Ada", environment="caldera")
    lobby.choose_environment("friday", "meadow")
    assert lobby.describe_room("friday") == {"players": ["Ada"], "environment": "crypt", "started": True}


def test_an_expired_ticket_says_why_even_after_a_restart():
    lobby, restarted = new_lobby(idle_seconds=100), new_lobby()
    idle, away = submit(lobby), submit(lobby)
    for ticket in (idle, away):
        lobby.connect(ticket, 0)
    lobby.update(8, {idle.claim.player: 100}, 100)
    restarted.restore(lobby.take_changes(), 100)
    assert [restarted.describe(restarted.poll(each.id, 100))["cause"] for each in (idle, away)] == ["idle", "away"]


def test_the_queue_is_served_in_order_and_has_an_end():
    lobby = new_lobby(max_players=1, max_queue=2)
    seated, first, second = (submit(lobby) for _ in range(3))
    with pytest.raises(ApiError, match="full"):
        submit(lobby)
    assert lobby.describe(second)["position"] == 2
    lobby.cancel(seated, 0)
    assert (seated.state, first.state, lobby.describe(second)["position"]) == ("cancelled", "matched", 1)


def test_a_queued_ticket_lasts_only_while_it_is_polled():
    lobby = new_lobby(max_players=1, reserve_seconds=30)
    unused, forgotten, polled = (submit(lobby) for _ in range(3))
    lobby.poll(polled.id, 29)
    lobby.update(8, {}, 30)
    assert [lobby.poll(ticket.id, 30).state for ticket in (unused, forgotten, polled)] == ["expired"] * 2 + ["matched"]


def test_a_seat_outlasts_its_connection_and_a_world_its_last_player():
    lobby = new_lobby(reconnect_seconds=15, linger_seconds=10)
    ticket = submit(lobby)
    lobby.connect(ticket, 0)
    lobby.update(8, {ticket.claim.player: 0}, 100)
    for now, expected in {114: ("matched", 1), 115: ("expired", 1), 124: ("expired", 1), 125: ("expired", 0)}.items():
        lobby.update(8, {}, now)
        assert (ticket.state, len(lobby.sessions)) == expected


def test_a_player_gets_a_body_on_connecting_and_loses_the_seat_by_idling():
    lobby = new_lobby(idle_seconds=300)
    ticket = submit(lobby)
    assert ticket.player is None
    lobby.connect(ticket, 0)
    for idle, state in ((299, "matched"), (300, "expired")):
        lobby.update(8, {ticket.player.id: idle}, 1000 + idle)
        assert ticket.state == state


def test_a_repeated_call_gives_the_same_ticket():
    lobby = new_lobby()
    assert lobby.submit("a", TicketRequest(), 0) is lobby.submit("a", TicketRequest(), 1)
    assert len(lobby.seated) == 1


def test_a_party_sits_together_and_nobody_passes_it():
    lobby = new_lobby(4)
    early = [submit(lobby) for _ in range(3)]
    party = [submit(lobby, party="p", party_size=3) for _ in range(3)]
    late = submit(lobby)
    assert (late.state, lobby.demand()) == ("queued", 7)
    lobby.cancel(early[0], 0)
    assert {ticket.state for ticket in (*party, late)} == {"queued"}
    lobby.cancel(early[1], 0)
    assert ({ticket.claim.session for ticket in party}, late.state) == ({early[2].claim.session}, "queued")


def test_those_who_wait_for_a_friend_or_a_full_room_are_no_demand():
    lobby = new_lobby(4)
    for request in [{"room": "a"}] * 6 + [{"party": "p", "party_size": 2}]:
        submit(lobby, **request)
    assert (len(lobby.queue), lobby.demand()) == (3, 4)


def test_after_a_rollout_only_friends_join_the_older_sessions():
    lobby = new_lobby()
    old = lobby.describe(submit(lobby))
    lobby.bundle = "second"
    stranger, friend = submit(lobby), submit(lobby, room=old["room"])
    assert [lobby.sessions[ticket.claim.session].bundle for ticket in (stranger, friend)] == ["second", "first"]


STEPS = st.tuples(
    st.sampled_from(["submit"] * 4 + ["pair", "pair", "connect", "connect", "cancel", "update"]),
    st.integers(0, 99),
    st.sampled_from([None, "a", "a", "b"]),
)


@given(st.integers(1, 9), st.lists(STEPS, min_size=25, max_size=60))
def test_no_seat_is_given_twice_nobody_waits_needlessly_and_the_records_restore_the_lobby(capacity, steps):
    lobby = new_lobby(capacity)
    now = 0
    records = {}
    tickets = [submit(lobby)]
    for action, number, room in steps:
        now += 2
        ticket = tickets[number % len(tickets)]
        if action == "submit":
            tickets.append(submit(lobby, now, room=room))
        elif action == "pair":
            tickets.append(submit(lobby, now, party=room or "c", party_size=2))
        elif action == "cancel":
            lobby.cancel(ticket, now)
        elif action == "update":
            lobby.update(capacity, {each.player.id: 0 for each in tickets[::2] if each.player}, now)
        elif ticket.state == "matched":
            lobby.connect(ticket, now)

        seated = [each for each in tickets if each.state == "matched"]
        assert len({each.claim[:2] for each in seated}) == len(seated) <= capacity
        assert len(lobby.sessions) <= capacity
        rooms = {(each.claim.session, each.request.room) for each in seated}
        assert len(rooms) == len(dict(rooms)), "rooms and strangers never mix"
        assert all(count == 1 for room, count in Counter(room for _, room in rooms).items() if room)
        friends = Counter(each.request.room for each in seated if each.request.room)
        party_sizes = Counter(each.request.party for each in lobby.queue.values() if each.request.party)
        free = capacity - len(seated) - (capacity > 1 and max(party_sizes.values(), default=0) > 1)
        for each in tickets:
            if each.state == "queued":
                assert (
                    free <= 0
                    or friends[each.request.room] == SEATS
                    or party_sizes[each.request.party] == 1
                    or (each.request.party and capacity == 1)
                )
            elif each.state == "matched":
                assert lobby.authenticate(lobby.describe(each)["token"], *each.claim[:2], now) is each
        if ticket.claim and ticket.state != "matched":
            with pytest.raises(ApiError, match="given up"):
                lobby.authenticate(TOKENS.issue(ticket.claim, now), *ticket.claim[:2], now)
        records = {key: each for key, each in (records | json.loads(json.dumps(lobby.take_changes()))).items() if each}

    restored = new_lobby(capacity)
    restored.restore(records, now)
    for ticket in tickets:
        unstored = {"playing": 0}  # The gateways report it.
        assert restored.describe(restored.poll(ticket.id, now)) | unstored == lobby.describe(ticket) | unstored
    assert {each.player for each in restored.seated.values()} == {each.player for each in lobby.seated.values()}


def test_spectators_pass_a_full_server_keep_out_of_private_rooms_and_end_with_the_game():
    lobby = new_lobby(capacity=1, max_spectators=2, linger_seconds=0, idle_seconds=5)
    player = submit(lobby, room="ours")
    lobby.connect(player, 0)
    for request in ({}, {"room": "theirs"}):
        with pytest.raises(ApiError, match="nobody is playing"):
            submit(lobby, spectate=True, **request)
    spectators = [submit(lobby, spectate=True, room="ours") for _ in range(2)]
    with pytest.raises(ApiError, match="may have 2 spectators"):
        submit(lobby, spectate=True, room="ours")
    for spectator in spectators:
        assert (lobby.describe(spectator)["seat"], spectator.claim.session) == (None, player.claim.session)
    assert lobby.demand() == 1

    restored = new_lobby(capacity=1, linger_seconds=0, idle_seconds=5)
    restored.restore(json.loads(json.dumps(lobby.take_changes())), 0)
    spectator = restored.authenticate(lobby.describe(spectators[0])["token"], *spectators[0].claim[:2], 0)
    restored.update(1, {player.claim.player: 0, spectator.claim.player: 999}, 100)
    assert list(restored.spectating) == [spectator.id], "the connected one is never idle, and the other never came"
    restored.cancel(restored.poll(player.id, 100), 100)
    restored.update(1, {spectator.claim.player: 999}, 101)
    assert (spectator.state, restored.sessions, restored.spectating) == ("expired", {}, {})
