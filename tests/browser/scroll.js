// Finds the first frame after a key press in which the ground has moved sideways, from the pixels that are shown.
() => {
  const video = document.querySelector("video");
  const [width, rows] = [video.videoWidth, 24];
  const pen = new OffscreenCanvas(width, rows).getContext("2d", { willReadFrequently: true });
  pen.imageSmoothingEnabled = false;
  let [before, pressed] = [null, null];

  const shifted = (now) => {
    const errors = [0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5].map((by) => {
      let sum = 0;
      for (let at = 8 * 4 + 1; at < now.length - 8 * 4; at += 4) sum += Math.abs(now[at] - before[at + 4 * by]);
      return sum;
    });
    return Math.min(...errors) < errors[0] / 2;
  };
  const onFrame = (_, { expectedDisplayTime, mediaTime, rtpTimestamp }) => {
    video.requestVideoFrameCallback(onFrame);
    const frame = new VideoFrame(video);
    // A late callback finds the next frame in the element, and would credit its pixels to this one.
    const late = Math.abs(frame.timestamp / 1e6 - mediaTime) > 0.002;
    pen.drawImage(frame, 0, 0, width, rows);
    frame.close();
    if (late) return;
    const now = pen.getImageData(0, 0, width, rows).data;
    if (pressed && before && shifted(now))
      spy.scroll ??= { ms: expectedDisplayTime - pressed.at, rtp: rtpTimestamp, seq: pressed.seq };
    before = now;
  };
  video.requestVideoFrameCallback(onFrame);
  // This runs after the page's own handler, which has sent the input.
  addEventListener("keydown", (event) => (pressed = { at: event.timeStamp, seq: spy.inputs.at(-1).seq }));
  addEventListener("keyup", () => (pressed = null));
};
