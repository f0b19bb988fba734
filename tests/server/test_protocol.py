import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.errors import ApiError
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.server.protocol import MAX_NAME, MAX_ROOM, Input, TicketRequest, parse_input, parse_ticket

WORDS = st.sampled_from([*SPEC.buttons, *SPEC.playable, *SPEC.environments, "\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.text(), inner, max_size=3),
    max_leaves=5,
)
NUMBERS = st.floats(-1e200, 1e200) | st.integers(-(10**30), 10**30)


def messages(*keys):
    return st.binary() | st.dictionaries(st.sampled_from(keys), VALUES, max_size=2).map(
        lambda data: json.dumps({"seq": 1} | data if "seq" in keys else data).encode()
    )


@pytest.mark.parametrize("body", [b"", b" \n", b"{}", b'{"name": " ", "room": "", "kind": null}'])
def test_a_ticket_may_leave_everything_to_the_server(body):
    assert parse_ticket(body, SPEC) == TicketRequest()


def test_a_full_ticket():
    body = json.dumps({"name": " Zoë 🐉 ", "room": "friday", "kind": "mage", "environment": "crypt", "spectate": False})
    assert parse_ticket(body.encode(), SPEC) == TicketRequest("Zoë 🐉", "friday", "mage", "crypt", False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "must be an object"),
        ({"nmae": "Ada"}, "unknown key 'nmae'"),
        ({"name": 7}, "ticket.name"),
        ({"name": "a" * (MAX_NAME + 1)}, "name may have at most"),
        ({"room": "a" * (MAX_ROOM + 1)}, "room's name may have at most"),
        ({"name": "a\x1b[2J"}, "control characters"),
        ({"kind": "imp"}, "choose from knight"),
        ({"environment": "moon"}, "choose from meadow"),
    ],
)
def test_a_bad_ticket_names_its_fault(data, message):
    with pytest.raises(ApiError, match=message):
        parse_ticket(json.dumps(data).encode(), SPEC)


@given(messages("name", "room", "kind", "environment", "spectate", "\ud800"))
def test_any_ticket_is_either_usable_or_refused(body):
    try:
        request = parse_ticket(body, SPEC)
    except ApiError as error:
        assert error.status == 400
        assert error.message.encode()
    else:
        assert request.kind in (None, *SPEC.playable)
        assert request.environment in (None, *SPEC.environments)
        assert len((request.name or "").encode()) <= 4 * MAX_NAME


def test_an_input_needs_only_seq_and_may_hold_more_than_is_known():
    assert parse_input('{"seq": 0, "later": true}', SPEC) == Input(0)
    full = {"seq": 41, "move": [3, 4], "aim": [0, -0.5], "buttons": ["second", "attack", "attack"]}
    message = json.dumps(full | {"presses": {"first": 12}})
    assert parse_input(message, SPEC) == Input(41, (0.6, 0.8), (0, -0.5), 0b101, ((1, 12),))


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("{}", "seq"),
        ('{"seq": true}', "seq"),
        ('{"seq": -1}', "seq"),
        ('{"seq": 1, "move": [1]}', "move"),
        ('{"seq": 1, "move": [NaN, 0]}', "move"),
        ('{"seq": 1, "aim": [1e999, 0]}', "aim"),
        ('{"seq": 1, "buttons": "attack"}', "buttons must be a list"),
        ('{"seq": 1, "buttons": ["jump"]}', "choose from attack"),
        ('{"seq": 1, "presses": {"attack": 1.5}}', "presses.attack"),
        pytest.param("[" * 1024, "not valid JSON", id="deep"),
        pytest.param(" " * 1025, "at most 1024", id="long"),
    ],
)
def test_a_bad_input_names_its_fault(message, fault):
    with pytest.raises(ApiError, match=fault):
        parse_input(message, SPEC)


@given(messages("seq", "move", "aim", "buttons", "presses"))
def test_any_input_is_either_usable_or_refused(message):
    try:
        parsed = parse_input(message, SPEC)
    except ApiError as error:
        assert error.code == "bad_input"
    else:
        assert max(math.hypot(*parsed.move), math.hypot(*parsed.aim)) <= 1 + 1e-9
        assert parsed.buttons < 1 << len(SPEC.buttons)


@given(NUMBERS, NUMBERS)
def test_a_direction_is_shortened_and_never_turned(x, y):
    move = parse_input(json.dumps({"seq": 1, "move": [x, y]}), SPEC).move
    assert math.hypot(*move) == pytest.approx(min(math.hypot(x, y), 1))
    assert math.atan2(*move) == pytest.approx(math.atan2(x, y))
