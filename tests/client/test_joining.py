"""Scripts and people in one session. A person here is a real WebRTC peer."""

import asyncio
import gc
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pytest

import agora_ray
from agora_ray import AgoraError
from agora_ray.client.loadtest.player import HeadlessPlayer
from tests.client.scenes import arena, history
from tests.servers import bearer, eventually


def with_a_person(url, room, script):
    """Runs the script while a person is in the room."""

    async def visit():
        async with HeadlessPlayer(url, room=room, timeout=120) as person:
            person.stay()
            await asyncio.to_thread(script, person)

    asyncio.run(visit())


@pytest.fixture
def joined(cluster, server, monkeypatch):
    monkeypatch.setenv("AGORA_OPERATOR_KEY", server.operator_key)
    with agora_ray.connect(server=server.url) as joined:
        yield joined


def test_a_script_watches_directs_and_plays_in_a_person_s_session(joined, server, room):
    def script(person):
        (listed,) = [each for each in joined.sessions() if each["id"] == person.ticket["session"]]
        assert listed["players"] == {0: "Player 1"}
        session = joined.attach(listed["id"])
        assert (session.seats, session.invite()) == ([], f"{server.url}/?room={room}")
        assert session.film(3).frames.std() > 10
        with pytest.raises(AgoraError, match="not a seat of yours"):
            session.control(0, {"move": (1, 0)})

        with session.record() as recording:
            seat = session.join("mage", name="<b>ot")
            session.control(seat, {"buttons": ["attack"]})
            session.heal(0, 0.1)
            eventually(lambda: ("ability", seat) in {(each.type, each.slot) for each in recording.events}, "its attack")
        assert history(joined.rerun(recording)) == history(recording)
        eventually(lambda: person.state["you"]["health"] < 0.9, "the wound")
        assert [(each["name"], each["kind"]) for each in person.state["party"]][1:] == [("<b>ot", "mage")]

        assert [session.join(), session.join()] == [2, 3]
        with pytest.raises(AgoraError, match="session is full"):
            session.join()
        session.remove(2)
        eventually(lambda: len(person.state["party"]) == 3, "a bot to leave")
        session.close()
        eventually(lambda: len(person.state["party"]) == 1, "the rest to leave")
        watchers.append(joined.attach(listed["id"]))

    watchers = []
    with_a_person(server.url, room, script)
    eventually(lambda: watchers[0]._driver.ended, "the session to end with its last person")
    with pytest.raises(AgoraError, match="session has ended"):
        _ = watchers[0].state
    with pytest.raises(AgoraError, match="not a live session: choose from"):
        joined.attach("nonesuch")


def test_strangers_are_matched_by_where_a_party_is_and_not_by_where_it_began(joined, server):
    def session_for(environment):
        ticket = server.http.post("/v1/tickets", json={"environment": environment}).json()
        server.http.delete(f"/v1/tickets/{ticket['ticket']}")
        return ticket["session"]

    def script(person):
        with joined.attach(first["session"]) as session:
            boss = session.state.kind.tolist().index(joined.spec.index("kinds", person.state["goal"]["name"]))
            session.heal(boss, 0)
            portal = eventually(lambda: "health" not in (goal := person.state["goal"] or {"health": 1}) and goal, "it")
            session.move(person.ticket["seat"], portal["position"])
            eventually(lambda: server.sessions()[first["session"]]["environment"] == "caldera", "the next level")
        assert session_for("crypt") != first["session"] == session_for("caldera")

    first = server.http.post("/v1/tickets", json={"environment": "crypt"}).json()
    with_a_person(server.url, first["room"], script)
    server.http.delete(f"/v1/tickets/{first['ticket']}")


@pytest.mark.parametrize("where", ["a running server", pytest.param("a server of its own", marks=pytest.mark.accept)])
def test_a_link_lets_a_person_into_a_scripted_session(cluster, joined, where):
    home = joined if where == "a running server" else cluster
    session = arena(home, realtime=True)
    session.control(0, lambda state, slot: {"move": home.spec.to_screen((12, 12) - state.position[slot])})
    session.control(slime := session.spawn("slime", (7.5, 13.5)), {})
    ids, link = session.state.id[[0, slime]].tolist(), urlsplit(session.invite())
    assert session.invite() == link.geturl()
    assert "<title>" in httpx.get(link.geturl(), trust_env=False).text

    def script(person):
        assert (person.ticket["session"], person.ticket["seat"], person.state["agents"]) == (session.id, 1, 1)
        session.move(0, (9.5, 9.5))
        eventually(lambda: np.linalg.norm(np.subtract(person.state["party"][0]["position"], 12)) < 1, "the bot's walk")
        assert session.state.id[[0, slime]].tolist() == ids

    with_a_person(f"http://{link.netloc}", parse_qs(link.query)["room"][0], script)
    assert len(session.rollout(3)) == 3, "it runs on with no person"
    name, session = session.id, None
    gc.collect()
    eventually(lambda: name not in [each["id"] for each in home.sessions()], "a forgotten session to end")


def test_a_wrong_server_or_key_is_named(cluster, server, monkeypatch):
    monkeypatch.delenv("AGORA_OPERATOR_KEY", raising=False)
    with pytest.raises(AgoraError, match="put it in AGORA_OPERATOR_KEY"):
        agora_ray.connect(server=server.url)
    monkeypatch.setenv("AGORA_OPERATOR_KEY", "guess")
    with pytest.raises(AgoraError, match="needs the key"):
        agora_ray.connect(server=server.url)
    with pytest.raises(AgoraError, match="not a server's address"):
        agora_ray.connect(server="localhost:8000")


@pytest.mark.parametrize(
    ("call", "body"),
    [("__init__", {}), ("about", []), ("seat", {"session": "a"}), ("host", {"world": {"state": "AAAA"}, "names": []})],
)
def test_a_malformed_call_is_refused(server, call, body):
    answer = server.http.post(f"/v1/scripts/{call}", json=body, headers=bearer(server.operator_key))
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "bad_script")
