"""Usage: firefox.py URL FOLDER. Plays in Debian's Firefox through WebDriver BiDi, and prints what it saw as JSON."""

import base64
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

from websockets.sync.client import connect

PORT = 9222


def play(socket, url, folder):
    numbers = itertools.count()

    def call(method, **params):
        socket.send(json.dumps({"id": (number := next(numbers)), "method": method, "params": params}))
        answer = next(each for each in map(json.loads, socket) if each.get("id") == number)
        assert answer["type"] == "success", answer
        return answer["result"]

    def value(expression):
        result = call("script.evaluate", expression=expression, target={"context": tab}, awaitPromise=False)
        return result.get("result", {}).get("value")

    def until(condition):
        assert any(value(f"Boolean({condition})") or time.sleep(0.2) for _ in range(300)), condition

    def hold(key, milliseconds=30):
        steps = [{"type": "keyDown", "value": key}, {"type": "pause", "duration": milliseconds}]
        steps.append({"type": "keyUp", "value": key})
        call("input.performActions", context=tab, actions=[{"type": "key", "id": "keys", "actions": steps}])

    call("session.new", capabilities={})
    tab = call("browsingContext.create", type="tab")["context"]
    gauge = Path(__file__).with_name("gauge.js").read_text()
    call("script.addPreloadScript", functionDeclaration=f"() => {{{gauge}}}")
    call("browsingContext.navigate", context=tab, url=url, wait="complete")
    until("!document.getElementById('lobby').hidden")
    hold("\ue007")  # Enter.
    until("gauge.frames.length > 30 && document.getElementById('status').hidden")
    value("[...document.querySelectorAll('#options > *')].find((each) => /figures/.test(each.textContent)).click()")
    places = set()
    for key in "dsaw":
        hold(key, 800)
        places.add(value("String(gauge.state.you.position)"))
    (folder / "firefox.png").write_bytes(
        base64.b64decode(call("browsingContext.captureScreenshot", context=tab)["data"])
    )
    figures = value("[...document.getElementById('meters').children].map((each) => each.textContent).join(' ')")
    value("document.getElementById('leave-now').click()")
    return {"places": len(places), "figures": figures}


if __name__ == "__main__":
    url, folder = sys.argv[1], Path(sys.argv[2])
    command = ["firefox-esr", "--headless", "--profile", folder, "--remote-debugging-port", str(PORT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            next(line for line in firefox.stderr if "BiDi listening" in line)
            with connect(f"ws://127.0.0.1:{PORT}/session", proxy=None, max_size=None) as socket:
                print(json.dumps(play(socket, url, folder)))
        finally:
            firefox.terminate()
