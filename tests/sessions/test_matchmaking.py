from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.protocol import Refusal, TicketRequest
from agora_ray.sessions.matchmaking import Limits, Lobby
from agora_ray.sessions.tokens import LIFETIME, Claim, Tokens
from agora_ray.world.state import SEATS

TOKENS = Tokens(b"k" * 32)


def new_lobby(renderers=1, **limits):
    return Lobby(Limits(**limits), TOKENS, "meadow", renderers)


def submit(lobby, now=0, **request):
    return lobby.submit(TicketRequest(**request), now)


def test_a_token_is_good_only_here_unchanged_and_for_a_day():
    claim = Claim("s", 1, "p")
    token = TOKENS.issue(claim, 0)
    assert TOKENS.read(token, LIFETIME - 1) == claim
    other_seat = TOKENS.issue(claim._replace(seat=2), 0).rpartition(".")[0] + "." + token.rpartition(".")[2]
    for bad, now in [(token, LIFETIME), (Tokens(b"x" * 32).issue(claim, 0), 0), (other_seat, 0), ("é\ud800", 0)]:
        with pytest.raises(Refusal, match="new ticket"):
            TOKENS.read(bad, now)


def test_strangers_join_the_fullest_session_in_their_environment():
    lobby = new_lobby()
    meadow, crypt, again = submit(lobby), submit(lobby, environment="crypt"), submit(lobby, environment="crypt")
    assert meadow.claim.session != crypt.claim.session == again.claim.session == submit(lobby).claim.session


def test_a_public_sessions_invitation_leads_into_it():
    lobby = new_lobby()
    host = lobby.describe(submit(lobby))
    assert submit(lobby, room=host["room"]).claim.session == host["session"]


def test_the_queue_is_served_in_order_and_has_an_end():
    lobby = new_lobby(max_players=1, max_queue=2)
    seated, first, second = (submit(lobby) for _ in range(3))
    with pytest.raises(Refusal, match="full"):
        submit(lobby)
    assert lobby.describe(second)["position"] == 2
    lobby.cancel(seated, 0)
    assert (seated.state, first.state, lobby.describe(second)["position"]) == ("cancelled", "matched", 1)


def test_a_queued_ticket_lasts_only_while_it_is_asked_after():
    lobby = new_lobby(max_players=1, reserve_seconds=30)
    unused, forgotten, watched = (submit(lobby) for _ in range(3))
    lobby.find(watched.id, 29)
    lobby.sweep(set(), 30)
    assert [lobby.find(ticket.id, 30).state for ticket in (unused, forgotten, watched)] == ["expired"] * 2 + ["matched"]


def test_a_seat_outlasts_its_connection_and_a_world_its_last_player():
    lobby = new_lobby(reconnect_seconds=15, linger_seconds=10)
    ticket = submit(lobby)
    lobby.connect(ticket, "c", 0)
    lobby.sweep({ticket.claim.player}, 100)
    for now, expected in {114: ("matched", 1), 115: ("expired", 1), 124: ("expired", 1), 125: ("expired", 0)}.items():
        lobby.sweep(set(), now)
        assert (ticket.state, len(lobby.tables)) == expected


def test_players_get_a_body_when_they_connect_and_spread_over_the_renderers():
    lobby = new_lobby(renderers=4)
    tickets = [submit(lobby) for _ in range(SEATS)]
    (table,) = lobby.tables.values()
    assert table.roster() == {}
    for ticket in (*tickets, tickets[0]):
        lobby.connect(ticket, "c", 0)
    assert [player.renderer for player in table.roster().values()] == [0, 1, 2, 3]


ACTS = st.tuples(
    st.sampled_from(["submit"] * 5 + ["connect", "connect", "cancel", "sweep", "close"]),
    st.integers(0, 99),
    st.sampled_from([None, "a", "a", "b"]),
)


@given(st.integers(1, 9), st.lists(ACTS, min_size=25, max_size=60))
def test_whatever_happens_seats_are_held_once_and_nobody_waits_beside_a_free_one(capacity, acts):
    lobby, now = new_lobby(max_players=capacity), 0
    tickets = [submit(lobby)]
    for act, number, room in acts:
        now, ticket = now + 2, tickets[number % len(tickets)]
        if act == "submit":
            tickets.append(submit(lobby, now, room=room))
        elif act == "cancel":
            lobby.cancel(ticket, now)
        elif act == "sweep":
            lobby.sweep({each.player.id for each in tickets[::2] if each.player}, now)
        elif ticket.state == "matched" and act == "connect":
            lobby.connect(ticket, "c", now)
        elif ticket.claim and act == "close":
            lobby.close(ticket.claim.session, now)

        seated = [each for each in tickets if each.state == "matched"]
        assert len({each.claim[:2] for each in seated}) == len(seated) <= capacity
        assert len(lobby.tables) <= capacity
        parties = {(each.claim.session, each.request.room) for each in seated}
        assert len(parties) == len(dict(parties)), "rooms and strangers never mix"
        assert all(count == 1 for room, count in Counter(room for _, room in parties).items() if room)
        friends = Counter(each.request.room for each in seated if each.request.room)
        for each in tickets:
            if each.state == "queued":
                assert len(seated) == capacity or friends[each.request.room] == SEATS
            elif each.state == "matched":
                assert lobby.holder(each.token, *each.claim[:2], now) is each
        if ticket.claim and ticket.state != "matched":
            with pytest.raises(Refusal, match="given up"):
                lobby.holder(ticket.token, *ticket.claim[:2], now)
