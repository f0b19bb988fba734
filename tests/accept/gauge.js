// Runs before the page's own scripts. Notes when each frame is shown, and how long each input takes to be seen.
window.gauge = { frames: [], delays: [] };
{
  const [acks, waiting] = [new Map(), []];
  const hear = (state) => acks.set(state.rtp, (gauge.state = state).ack);
  const inflated = (data) => new Response(new Response(data).body.pipeThrough(new DecompressionStream("deflate"))).json();
  const note = (text) => typeof text === "string" && waiting.push([JSON.parse(text).seq ?? 0, performance.now()]);

  const createDataChannel = RTCPeerConnection.prototype.createDataChannel;
  RTCPeerConnection.prototype.createDataChannel = function (label, options) {
    const channel = createDataChannel.call(this, label, options);
    const send = channel.send.bind(channel);
    waiting.length = 0;
    if (label === "state") channel.addEventListener("message", async ({ data }) => hear(await inflated(data)));
    channel.send = (text) => (note(text), send(text));
    return channel;
  };
  window.WebSocket = class extends WebSocket {
    constructor(url) {
      super(url);
      waiting.length = 0;
      this.addEventListener("message", ({ data }) => {
        const { state } = JSON.parse(new TextDecoder().decode(data).split("\n")[0]);
        if (state) hear(state);
      });
    }
    send(message) {
      note(message);
      super.send(message);
    }
  };

  // A new source makes the video forget its callbacks, so the gauge rides on those of the page.
  const ask = HTMLVideoElement.prototype.requestVideoFrameCallback;
  HTMLVideoElement.prototype.requestVideoFrameCallback = function (callback) {
    return ask.call(this, (time, frame) => {
      const now = performance.now();
      gauge.frames.push([now, frame.presentedFrames]);
      // A state names its update's second frame. A WebSocket's frames have no timestamps, and follow their state.
      const { rtpTimestamp: rtp } = frame;
      const ack = rtp === undefined ? gauge.state?.ack : (acks.get(rtp) ?? acks.get((rtp + 3000) % 2 ** 32));
      while (waiting.length && waiting[0][0] <= ack) gauge.delays.push([now, now - waiting.shift()[1]]);
      callback(time, frame);
    });
  };
}
