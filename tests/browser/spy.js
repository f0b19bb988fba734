// Runs before the page's own scripts, and keeps what passes over its WebRTC connection for the tests to read.
window.spy = { state: null, states: new Map(), inputs: [], receiver: null };

const createDataChannel = RTCPeerConnection.prototype.createDataChannel;
RTCPeerConnection.prototype.createDataChannel = function (label, options) {
  const channel = createDataChannel.call(this, label, options);
  spy.receiver = this.getReceivers()[0];
  if (label === "state") {
    channel.addEventListener("message", async ({ data }) => {
      spy.state = await new Response(new Response(data).body.pipeThrough(new DecompressionStream("deflate"))).json();
      spy.states.set(spy.state.rtp, spy.state);
    });
  }
  const send = channel.send.bind(channel);
  channel.send = (text) => {
    spy.inputs.push(JSON.parse(text));
    send(text);
  };
  return channel;
};

/** The next frame shown that has a state of its own, no older than now: that state, RGBA bytes, and the name tags. */
spy.look = () =>
  new Promise((resolve) => {
    const [video, since] = [document.querySelector("video"), spy.state.tick];
    const onFrame = (now, { rtpTimestamp }) => {
      const state = spy.states.get(rtpTimestamp);
      if (!state || state.tick < since) return video.requestVideoFrameCallback(onFrame);
      // At the view's size, which states are in. On a busy machine the video may have half of that.
      const { style } = document.getElementById("game");
      const [width, height] = ["--columns", "--rows"].map((name) => Number(style.getPropertyValue(name)));
      const pen = new OffscreenCanvas(width, height).getContext("2d");
      pen.drawImage(video, 0, 0, width, height);
      const bytes = Array.from(pen.getImageData(0, 0, width, height).data, (byte) => String.fromCharCode(byte));
      // The page asked for this frame first, so its tags are already in place.
      const stage = video.getBoundingClientRect();
      const scale = width / stage.width;
      const tags = [...document.querySelectorAll(".tag")].map((tag) => {
        const { left, right, bottom } = tag.getBoundingClientRect();
        return [tag.textContent, [((left + right) / 2 - stage.left) * scale, (bottom - stage.top) * scale]];
      });
      resolve({ state, width, rgba: btoa(bytes.join("")), tags: Object.fromEntries(tags) });
    };
    video.requestVideoFrameCallback(onFrame);
  });

/** Lets go of a key as soon as the character has gone this many tiles, or has had three seconds of world to try. */
spy.releaseAfter = (code, tiles) =>
  new Promise((resolve) => {
    const start = spy.state;
    const timer = setInterval(() => {
      const [[x, y], [startX, startY]] = [spy.state.you.position, start.you.position];
      if (Math.hypot(x - startX, y - startY) < tiles && spy.state.tick < start.tick + 90) return;
      dispatchEvent(new KeyboardEvent("keyup", { code }));
      clearInterval(timer);
      resolve();
    }, 10);
  });

/** The first input that is sent from now on. */
spy.nextInput = async () => {
  const count = spy.inputs.length;
  while (spy.inputs.length === count) await new Promise((resolve) => setTimeout(resolve));
  return spy.inputs.at(-1);
};
